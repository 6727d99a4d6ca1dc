"""DeviceClasses, ResourceClaims and their templates, as the cache keeps them."""

from sys import intern
from typing import NamedTuple, TypeAlias

import msgspec

from fleetshare.cluster.devices.slices import once
from fleetshare.kube.kinds import Meta, Wire

IMPLIED = "deviceclass.resource.kubernetes.io/"
"""With a class's name, this is an extended resource by which a pod may ask for its devices."""


class _Cel(Wire):
    expression: str = ""


class _Selector(Wire):
    cel: _Cel = msgspec.field(default_factory=_Cel)


class _ClassSpec(Wire):
    selectors: tuple[_Selector, ...] = ()
    extended_resource_name: str = ""


class ClassWire(Wire):
    metadata: Meta
    spec: _ClassSpec = msgspec.field(default_factory=_ClassSpec)


class _Ask(Wire):
    device_class_name: str
    selectors: tuple[_Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False


class _Request(Wire):
    exactly: _Ask | None = None
    first_available: tuple[_Ask, ...] = ()


class _Requests(Wire):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[Wire, ...] = ()


class _Spec(Wire):
    devices: _Requests = msgspec.field(default_factory=_Requests)


class _Result(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class _Results(Wire):
    results: tuple[_Result, ...] = ()


class _Allocation(Wire):
    devices: _Results = msgspec.field(default_factory=_Results)


class _Holder(Wire):
    resource: str = ""
    name: str = ""
    uid: str = ""


class _Status(Wire):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Holder, ...] = ()


class ClaimWire(Wire):
    metadata: Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class _TemplateSpec(Wire):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class TemplateWire(Wire):
    metadata: Meta
    spec: _TemplateSpec = msgspec.field(default_factory=_TemplateSpec)


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    extended_resource: str


class Ask(NamedTuple):
    device_class: str
    selectors: tuple[str, ...]
    number: int
    """0 for all that a node has."""


class Spec(NamedTuple):
    requests: tuple[tuple[Ask, ...], ...]
    """Each is met by one of its alternatives. Admin access takes no device, and is left out."""
    has_constraints: bool = False


Allocation: TypeAlias = tuple[tuple[str, str, str], ...]
"""Each device's driver, pool and name."""


class Claim(NamedTuple):
    spec: Spec
    allocation: Allocation | None


def read_class(wire: ClassWire) -> DeviceClass:
    return DeviceClass(_expressions(wire.spec.selectors), wire.spec.extended_resource_name)


def read_template(wire: TemplateWire) -> Spec:
    return _spec(wire.spec.spec)


def read(wire: ClaimWire) -> Claim:
    if (allocation := wire.status.allocation) is None:
        return Claim(_spec(wire.spec), None)
    taken = (each for each in allocation.devices.results if not each.admin_access)
    return Claim(_spec(wire.spec), tuple((intern(x.driver), intern(x.pool), intern(x.device)) for x in taken))


def _spec(spec: _Spec) -> Spec:
    requests = (
        tuple(
            Ask(
                x.device_class_name, _expressions(x.selectors), max(1, x.count) * (x.allocation_mode != "All")
            )
            for x in ((each.exactly,) if each.exactly else each.first_available)
            if not x.admin_access
        )
        for each in spec.devices.requests
    )
    return once(Spec(tuple(filter(None, requests)), bool(spec.devices.constraints)))


def _expressions(selectors: tuple[_Selector, ...]) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors)
