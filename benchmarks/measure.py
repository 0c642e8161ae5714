"""Runs Python with the given arguments, and prints the seconds and the peak gigabytes that it took.

A child's peak memory starts from its parent's, so the parent must be as small as this script.
"""

import resource
import subprocess
import sys
from time import perf_counter

start = perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]], stdout=sys.stderr)
seconds = perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(seconds, peak / 1e9)
sys.exit(status)
