"""The programs that can build the Dockerfile."""

import subprocess
from pathlib import Path

from image import NAME, ROOT

NAMES = "docker", "podman", "buildah"


def find() -> str | None:
    return next(filter(_works, NAMES), None)


def build(builder: str, archive: Path) -> None:
    save = {
        "docker": ["save", f"--output={archive}", NAME],
        "podman": ["save", "--format=oci-archive", f"--output={archive}", NAME],
        "buildah": ["push", NAME, f"oci-archive:{archive}:{NAME}"],
    }
    subprocess.run([builder, "build", f"--tag={NAME}", ROOT], check=True)
    subprocess.run([builder, *save[builder]], check=True)


def _works(builder: str) -> bool:
    """A client is often installed without its engine."""
    try:
        return subprocess.run([builder, "info"], capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
