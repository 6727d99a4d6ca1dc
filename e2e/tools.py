"""The container runtime, unpacked from Debian's packages. Installing them would start a daemon."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from e2e import Failure

_PACKAGES = "containerd", "runc", "catatonit", "containernetworking-plugins"


def ensure() -> Path:
    """Return the folder that holds their files."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fleetshare"
    folder = cache / f"container-runtime-{platform.machine()}"
    if not folder.exists():
        print(f"Unpacking {', '.join(_PACKAGES)} from Debian's packages into {folder} (once)")
        _unpack(folder)
    if (tried := subprocess.run([folder / "usr/sbin/runc", "--version"], capture_output=True)).returncode:
        raise Failure(f"runc does not start, and may need libseccomp2: {tried.stderr.decode().strip()}")
    return folder


def _unpack(folder: Path) -> None:
    if not shutil.which("apt-get"):
        raise Failure("this needs Debian's packages, and there is no apt-get")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        fetched = subprocess.run(["apt-get", "download", *_PACKAGES], cwd=scratch, capture_output=True)
        if fetched.returncode:
            raise Failure(f"cannot download them; run `apt-get update`\n{fetched.stderr.decode().strip()}")
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, "files"], cwd=scratch, check=True)
        Path(scratch, "files").rename(folder)
