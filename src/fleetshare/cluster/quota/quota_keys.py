"""How the names of resources relate to the keys of a ResourceQuota."""

import re
from functools import lru_cache

from fleetshare.api.labels import NAME

_DOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_EXTENDED = re.compile(rf"(?!requests\.|limits\.|count/|.*kubernetes\.io/)(?=[^/]{{1,244}}/){_DOMAIN}/{NAME}")
_STORAGE_CLASS = re.compile(rf"(?=[^/]{{1,253}}/){_DOMAIN}\.storageclass\.storage\.k8s\.io/requests\.storage")
_COMPUTE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-[0-9]{1,12}[KMG]i")


@lru_cache(maxsize=1024)
def key_for(resource: str) -> str | None:
    """The key that holds requests of `resource`, or None if it is nothing that we share."""
    if _STORAGE_CLASS.fullmatch(resource):
        return resource
    if resource == "storage" or _COMPUTE.fullmatch(resource) or _EXTENDED.fullmatch(resource):
        return f"requests.{resource}"
    return None


def is_extended(resource: str) -> bool:
    return _EXTENDED.fullmatch(resource) is not None and not _STORAGE_CLASS.fullmatch(resource)


def aliases(resource: str) -> tuple[str, ...]:
    """Further keys that follow the share, in a quota that has them already."""
    if resource in ("cpu", "memory"):
        return resource, f"limits.{resource}"
    return (resource,) if _COMPUTE.fullmatch(resource) else ()


@lru_cache(maxsize=1024)
def resource_of(key: str) -> str | None:
    """The resource whose requests `key` bounds, if it bounds any."""
    resource = key.removeprefix("requests.").removeprefix("limits.")
    return resource if key == key_for(resource) or key in aliases(resource) else None
