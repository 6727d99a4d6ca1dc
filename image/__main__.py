"""Build the Dockerfile, or without a builder assemble what it describes."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from image import ARCHIVE, NAME, ROOT, BuildError, builders, dockerfile, oci, rootfs


def build(builder: str, archive: Path) -> None:
    if builder != "none":
        print(f"Building the Dockerfile with {builder}")
        builders.build(builder, archive)
        return
    print("Assembling the image without a builder, on conda-forge's Python")
    recipe = dockerfile.read(ROOT / "Dockerfile")
    with tempfile.TemporaryDirectory(prefix="fleetshare-image-") as scratch:
        oci.write(archive, NAME, rootfs.assemble(recipe, Path(scratch)), recipe.config)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make image", description=__doc__)
    parser.add_argument(
        "--builder", choices=[*builders.NAMES, "none"], help="by default the first that works"
    )
    builder = parser.parse_args().builder or builders.find() or "none"
    unfinished = ARCHIVE.with_suffix(".part")
    try:
        ARCHIVE.parent.mkdir(exist_ok=True)
        build(builder, unfinished)
        unfinished.replace(ARCHIVE)
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: `{shlex.join(map(str, error.cmd))}` ended with status {error.returncode}")
    except (BuildError, OSError) as error:
        sys.exit(f"error: {error}")
    finally:
        unfinished.unlink(missing_ok=True)
    print(f"{NAME} is in {ARCHIVE.relative_to(ROOT)} ({ARCHIVE.stat().st_size / 2**20:.0f} MiB)")


main()
