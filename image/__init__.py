"""`make image`: the container image, as an archive in dist/."""

from pathlib import Path

from fleetshare import __version__

ROOT = Path(__file__).parent.parent
REPOSITORY = "localhost/fleetshare"  # with a host, so that every builder and runtime spells it alike
NAME = f"{REPOSITORY}:{__version__}"
ARCHIVE = ROOT / "dist" / f"fleetshare-{__version__}-image.tar"


class BuildError(Exception):
    """The image cannot be made. The text says why."""
