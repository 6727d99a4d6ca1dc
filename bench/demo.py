"""Time `make demo` in a fresh clone of the last commit, with its installs and the sandbox's programs."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

TARGET_SECONDS = 60


def main():
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder, "clone")
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parent.parent, clone], check=True)
        environment = os.environ | {"XDG_CACHE_HOME": f"{folder}/cache", "KUBEBUILDER_ASSETS": ""}
        started = time.monotonic()
        subprocess.run(["make", "demo"], cwd=clone, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - started
    verdict = "met" if seconds <= TARGET_SECONDS else "MISSED"
    print(f"`make demo` in a fresh clone: {seconds:.1f} s   target {TARGET_SECONDS}: {verdict}")
