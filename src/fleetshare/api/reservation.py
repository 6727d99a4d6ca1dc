"""CapacityReservation: GPUs for one tenant, from a time and for a time."""

from typing import Annotated, ClassVar

from msgspec import Meta

from fleetshare.api.definition import Column, Definition
from fleetshare.api.fields import Conditions, Duration, Fields, ResourceMap, doc
from fleetshare.api.labels import Labels

_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,9})?(Z|[-+][0-9]{2}:[0-9]{2})$"
_NAMESPACE = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"


class ReservationSpec(Fields, frozen=True):
    required: ClassVar = ("tenant", "resources", "start", "duration")

    tenant: Annotated[
        str,
        Meta(pattern=_NAMESPACE, extra={"hint": "give a namespace"}),
        doc("The namespace of a Queue tenant."),
    ] = ""
    resources: Annotated[ResourceMap, doc("What it gets on top of its share.")] = {}
    start: Annotated[
        str, Meta(pattern=_TIME, extra={"hint": "write it like 2027-01-05T08:00:00Z"}), doc("In RFC 3339.")
    ] = ""
    duration: Annotated[Duration, doc("From then.")] = ""
    node_selector: Annotated[Labels, doc("Only nodes with all these labels are reserved.")] = {}


class ReservationStatus(Fields, frozen=True):
    reserved: Annotated[ResourceMap, doc("As much of `spec.resources` as it is sure of.")] = {}
    nodes: Annotated[tuple[str, ...], doc("Jobs that could not be evicted in time are kept off these.")] = ()
    conditions: Conditions = ()


RESERVATION = Definition(
    "fleetshare.dev/v1alpha1",
    "CapacityReservation",
    "capacityreservations",
    namespaced=False,
    description="Gives a Queue tenant GPUs on top of its share, from a time and for a time.",
    spec=ReservationSpec,
    status=ReservationStatus,
    columns=(
        Column("Tenant", ".spec.tenant"),
        Column("GPU", r".status.reserved.nvidia\.com/gpu"),
        Column("Start", ".spec.start"),
        Column("Duration", ".spec.duration"),
    ),
)
