"""How quickly `--help` answers."""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 10


def show(name, seconds):
    print(f"{name:<42} {statistics.median(seconds):8.3f} {max(seconds):8.3f}")


def measure_help():
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once():
        began, spent = time.perf_counter(), cpu()
        subprocess.run(
            [Path(sys.executable).with_name("fleetshare"), "--help"], check=True, capture_output=True
        )
        return time.perf_counter() - began, cpu() - spent

    once()  # which compiles the modules
    clock, processor = zip(*(once() for _ in range(ROUNDS)), strict=True)
    show("--help (target 0.3)", clock)
    show("--help, CPU time", processor)


def main():
    print(f"{f'Seconds ({ROUNDS} rounds)':<42}   median    worst")
    measure_help()
