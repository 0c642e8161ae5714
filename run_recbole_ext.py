"""RecBole's run_recbole.py, with the plugin's models and protocols."""

import sys

from recbole_ext.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
