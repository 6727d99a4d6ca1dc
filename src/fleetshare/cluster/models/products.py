"""What the vendors' node labels say about a device: its model, and what part of a GPU it is."""

import re
from collections.abc import Container, Mapping
from fractions import Fraction
from functools import lru_cache

from fleetshare.engine import resources

_BRANDS = frozenset({"nvidia", "tesla", "geforce", "amd", "instinct", "intel"})
# These tell apart variants of one chip, which are one model unless a policy names them.
_VARIANT = re.compile(r"sxm[0-9]*|pcie|nvl|oam|hbm[0-9]*e?|[0-9]+gb|generation")
_SPLIT = re.compile(r"(-mig-.*?)?(-shared)?$")
_MIG_SLICES = re.compile(r"mig-([0-9]{1,2})[cg]\.", re.IGNORECASE)
_FOUR_SLICES = re.compile(r"a30$|rtx-pro-6000")  # all other GPUs with MIG have seven
_AMD_PARTITIONS = {"dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}
_AMD_PARTITION_LABELS = ("amd.com/compute-memory-partition", "amd.com/gpu.compute-memory-partition")


@lru_cache(maxsize=1024)
def label(resource: str) -> str | None:
    """The label that names the product behind this resource."""
    if not resources.is_gpu(resource):
        return None
    return {
        "nvidia.com": f"{resource.removesuffix('.shared')}.product",
        "amd.com": "amd.com/gpu.product-name",
        "gpu.intel.com": "gpu.intel.com/product",
    }.get(resource.partition("/")[0])


def whole(resource: str) -> str:
    """The resource of the GPUs that this may be a part of."""
    vendor = resource.partition("/")[0]
    return f"{vendor}/gpu" if vendor in ("nvidia.com", "amd.com") and resources.is_gpu(resource) else resource


@lru_cache(maxsize=1024)
def chip(product: str) -> str:
    """`NVIDIA-H100-80GB-HBM3-SHARED` is `h100`."""
    words = re.split("[-_]+", _SPLIT.sub("", product.lower(), count=1))
    kept = [word for word in words if word not in _BRANDS and not _VARIANT.fullmatch(word)]
    return "-".join(kept or words).strip("-.")


@lru_cache(maxsize=1024)
def name(resource: str, product: str) -> str:
    """The chip, and how it is split, unless the resource says that."""
    split = _SPLIT.search(product.lower())
    assert split is not None
    return chip(product) + (split[1] or "") * ("/mig-" not in resource) + (split[2] or "")


def part(resource: str, labels: Mapping[str, str], offered: Container[str]) -> Fraction:
    """How much of a GPU one device is, on a node with these labels and resources."""
    product, found = labels.get(label(resource) or "", ""), Fraction(1)
    if resource.startswith("nvidia.com/"):
        if slices := _MIG_SLICES.search(resource) or _MIG_SLICES.search(product):
            found = min(found, Fraction(int(slices[1]), 4 if _FOUR_SLICES.match(chip(product)) else 7))
        replicas = labels.get(f"{resource.removesuffix('.shared')}.replicas", "")
        # Beside a renamed resource, what is left under the plain name is not shared.
        if re.fullmatch("[1-9][0-9]{0,5}", replicas) and f"{resource}.shared" not in offered:
            found /= int(replicas)
    elif resource.startswith("amd.com/"):
        modes = resource.partition("/")[2], *(labels.get(each, "") for each in _AMD_PARTITION_LABELS)
        found /= next((_AMD_PARTITIONS[mode[:3]] for mode in modes if mode[:3] in _AMD_PARTITIONS), 1)
    return found
