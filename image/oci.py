"""Pack a folder as an OCI archive of one layer."""

import gzip
import hashlib
import json
import platform
import tarfile
import tempfile
from pathlib import Path

from fleetshare.kube.kinds import Json

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_TYPE = "application/vnd.oci.image"


def write(archive: Path, name: str, root: Path, config: Json) -> None:
    with tempfile.TemporaryDirectory(prefix="fleetshare-oci-") as folder:
        layout = Path(folder)
        layer = layout / "layer"
        with tarfile.open(layer, "w:gz", compresslevel=6) as tar:
            _add(tar, root)
        with gzip.open(layer) as plain:
            files = {
                "type": "layers",
                "diff_ids": [f"sha256:{hashlib.file_digest(plain, 'sha256').hexdigest()}"],
            }
        runs_on = {"os": "linux", "architecture": _ARCHITECTURES[platform.machine()]}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_TYPE}.manifest.v1+json",
            "config": _store(_save(layout / "config", runs_on | {"config": config, "rootfs": files})),
            "layers": [_store(layer, "tar+gzip")],
        }
        names = dict.fromkeys(("org.opencontainers.image.ref.name", "io.containerd.image.name"), name)
        entry = _store(_save(layout / "manifest", manifest)) | {"platform": runs_on, "annotations": names}
        _save(layout / "index.json", {"schemaVersion": 2, "manifests": [entry]})
        _save(layout / "oci-layout", {"imageLayoutVersion": "1.0.0"})
        with tarfile.open(archive, "w") as tar:
            _add(tar, layout)


def _add(tar: tarfile.TarFile, folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        tar.add(path, path.name, filter=_for_any_user)


def _for_any_user(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Whatever our own user and umask."""
    mode = entry.mode if entry.mode == 0o1777 else 0o755 if entry.mode & 0o100 else 0o644
    return entry.replace(uid=0, gid=0, uname="", gname="", mode=mode, mtime=0, deep=False)


def _save(path: Path, content: Json) -> Path:
    path.write_text(json.dumps(content))
    return path


def _store(path: Path, encoding: str = "json") -> Json:
    """Move a file among the blobs, and describe it. Its name is its kind."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    blobs = path.parent / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)
    suffix = "+json" if encoding == "json" else f".{encoding}"
    size = path.rename(blobs / digest).stat().st_size
    return {"mediaType": f"{_TYPE}.{path.name}.v1{suffix}", "digest": f"sha256:{digest}", "size": size}
