"""The image's files, laid out as the Dockerfile has them. conda-forge stands in for its base image."""

import asyncio
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

from image import ROOT, BuildError
from image.dockerfile import Recipe

_PREFIX = "usr/local"
_GLIBC = "2.34"
_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_ONLY_FOR_BUILDING = "conda-meta", "include", "man", "share/doc", "share/man", "*-conda*-linux-gnu"


def assemble(recipe: Recipe, scratch: Path) -> Path:
    if sys.platform != "linux" or platform.machine() not in _PLATFORMS:
        raise BuildError("without Docker, Podman or Buildah this needs Linux, on x86-64 or Arm")
    root = scratch / "root"
    asyncio.run(_install_base(recipe.python, root / _PREFIX))
    _install_c_library(root)
    _install_product(recipe, root, scratch / "source")
    _compile(root)
    for pattern in _ONLY_FOR_BUILDING:
        for folder in (root / _PREFIX).glob(pattern):
            shutil.rmtree(folder)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    return root


async def _install_base(python: str, prefix: Path) -> None:
    sysroot = f"sysroot_{_PLATFORMS[platform.machine()]} {_GLIBC}.*"
    packages = [f"python {python}.* *_cp{python.replace('.', '')}", "pip", "libstdcxx", sysroot]
    try:
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=virtual)
        await rattler.install(records, prefix, alternative_target_prefix=f"/{_PREFIX}", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise BuildError(f"cannot install from conda-forge ({error})") from None


def _install_c_library(root: Path) -> None:
    (sysroot,) = (root / _PREFIX).glob("*-conda-linux-gnu/sysroot")
    (root / "lib64").mkdir()
    (root / "lib").symlink_to("lib64")
    for name in ("ld-linux-*", "libc", "libdl", "libm", "libpthread", "libresolv", "librt", "libutil"):
        shutil.copy(next(sysroot.glob(f"lib*/{name}.so.[0-9]")), root / "lib64")


def _install_product(recipe: Recipe, root: Path, source: Path) -> None:
    source.mkdir()
    for name in recipe.sources:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, source / name)
    environment = root / recipe.environment.lstrip("/")
    _run(root / _PREFIX / "bin/python", "-m", "venv", environment)
    install = "install", "--quiet", "--no-compile", f"--constraint={source / 'constraints.txt'}"
    _run(environment / "bin/python", "-m", "pip", *install, source)
    for path in (environment / "pyvenv.cfg", *(environment / "bin").iterdir()):
        if path.is_symlink():
            target = str(path.readlink()).removeprefix(str(root))
            path.unlink()
            path.symlink_to(target)
        else:
            path.write_bytes(path.read_bytes().replace(bytes(root), b""))


def _compile(root: Path) -> None:
    """A pod's files are read-only, so what is not compiled here is compiled at every start."""
    options = "-q", "-f", "-j0", "--invalidation-mode=unchecked-hash", f"-s{root}", "-p/"
    _run(root / _PREFIX / "bin/python", "-m", "compileall", *options, root)


def _run(*command: str | Path) -> None:
    own = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    subprocess.run(command, env=own, check=True)
