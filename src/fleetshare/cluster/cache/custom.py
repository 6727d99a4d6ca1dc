"""Our custom objects, as the cache keeps them."""

from dataclasses import dataclass
from typing import Any, Generic

import msgspec

from fleetshare.api import validation
from fleetshare.api.definition import Definition, Spec
from fleetshare.api.fields import Fields
from fleetshare.cluster import MEMBER
from fleetshare.kube.kinds import LAST_APPLIED, Json, Kind, Meta, Wire


class _Annotations(Wire):
    member: str | None = msgspec.field(default=None, name=MEMBER)
    last_applied: str = msgspec.field(default="", name=LAST_APPLIED)


class Manager(Wire):
    operation: str = ""
    subresource: str = ""


class CustomMeta(Meta):
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Json, ...] = ()
    annotations: _Annotations | None = None
    managed_fields: tuple[Manager, ...] = ()


class CustomWire(msgspec.Struct):
    """Takes any spec, so that a faulty one can be reported on its own object."""

    metadata: CustomMeta
    spec: Any = None
    status: Any = None


@dataclass(frozen=True, slots=True)
class Custom(Generic[Spec]):
    meta: CustomMeta
    spec: Spec
    """The defaults, if there are `faults`."""
    faults: tuple[str, ...]
    status: Json

    @property
    def revision(self) -> tuple[str, int]:
        """Changes with the spec, and when the object is deleted and made again."""
        return self.meta.uid, self.meta.generation


def read(definition: Definition[Spec], wire: CustomWire) -> Custom[Spec] | None:
    """An object is in force until it is gone, unless it waits for what it owns to go first."""
    if wire.metadata.deletion_timestamp and "foregroundDeletion" in wire.metadata.finalizers:
        return None
    status = wire.status if isinstance(wire.status, dict) else {}
    try:
        return Custom(wire.metadata, validation.parse(definition.spec, wire.spec), (), status)
    except validation.InvalidError as error:
        return Custom(wire.metadata, definition.spec(), tuple(error.faults), status)


def from_manifest(definition: Definition[Spec], manifest: Json) -> Custom[Spec] | None:
    return read(definition, msgspec.convert(manifest, CustomWire))


def kind(definition: Definition[Fields]) -> Kind:
    return Kind(definition.api_version, definition.kind, definition.plural)
