"""How PyTorch's idle threads wait. OpenMP reads this once, when PyTorch is imported."""

import os

# Waking a thread takes longer than many of a step's operations, and PyTorch's long spin starves other work.
# GNU's OpenMP spins this many times, and then sleeps. Those of macOS and Windows read only the policy.
SHORT_SPIN = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "20000"}


def choose_short_spin() -> None:
    if not {*SHORT_SPIN, "KMP_BLOCKTIME"} & os.environ.keys():
        os.environ.update(SHORT_SPIN)
