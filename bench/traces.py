"""Scores and CPU time of `fleetshare simulate` on the job traces of real clusters.

They are read from $TRACES, by default ../shared/traces, as NAME.csv.gz and NAME.yaml.
$TRACE_NAMES, $SEEDS and $DAYS choose what is played, and $MANIFESTS adds files, such as a SharePolicy.
"""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

TARGETS = {"philly": 30, "itp": None, "itp-large": 120}
"""Seconds of CPU for 14 days, with the default policy."""
WAYS = {
    "Evict": (),
    "Evict, checkpoints": ("--checkpoint", "30m"),
    "Patient": ("-f", Path(__file__).parents[1] / "examples" / "patient.yaml"),
}
_TITLES = "busy %", "lost %", "short %", "goodput %", "wait h", "8-GPU h", "CPU s"


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def play(folder, name, *flags):
    command = [sys.executable, "-m", "fleetshare", "simulate", "--trace", folder / f"{name}.csv.gz"]
    command += ["-f", folder / f"{name}.yaml", *os.environ.get("MANIFESTS", "").split(), "-o", "json", *flags]
    before = cpu_seconds()
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    keys = "busyPercent", "lostPercent", "shortfallPercent", "goodputPercent", "meanWaitHours"
    of_eight = next((each["meanWaitHours"] for each in result["sizes"] if each["gpus"] == 8), None)
    return [*(result["cluster"][key] for key in keys), of_eight, cpu_seconds() - before]


def find():
    folder = Path(os.environ.get("TRACES") or Path(__file__).parents[2] / "shared" / "traces")
    if not folder.is_dir():
        print(f"Traces: not run, as there is no {folder}. Set TRACES to their folder.")
    return folder if folder.is_dir() else None


def show_titles(heading):
    print(f"{heading:40}" + "".join(f"{each:>10}" for each in _TITLES))


def cells(figures):
    return "".join(f"{'-' if each is None else f'{each:.1f}':>10}" for each in figures)


def main():
    if not (folder := find()):
        return
    days = os.environ.get("DAYS", "14")
    show_titles(f"Traces, {days} days")
    for name in os.environ.get("TRACE_NAMES", "").split() or TARGETS:
        for title, flags in WAYS.items():
            for seed in os.environ.get("SEEDS", "0").split():
                figures = play(folder, name, "--days", days, "--seed", seed, *flags)
                row = cells(figures)
                if (target := TARGETS.get(name)) and days == "14" and title != "Patient":
                    row += f"   target ≤ {target}: {'met' if figures[-1] <= target else 'MISSED'}"
                print(f"{f'{name}, {title}, seed {seed}':40}{row}", flush=True)
