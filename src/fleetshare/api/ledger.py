"""UsageRecord: a part of the ledger, or a copy of some of it for a tenant or a hub."""

from typing import Annotated

from fleetshare.api.definition import Definition
from fleetshare.api.fields import Fields, doc
from fleetshare.api.listing import NoStatus


class RecordSpec(Fields, frozen=True):
    version: Annotated[int, doc("Of the format of `data`.")] = 0
    until: Annotated[int, doc("Up to when it has counted, in seconds since the epoch.")] = 0
    data: Annotated[str, doc("JSON, compressed with zlib, in base64.")] = ""


RECORD = Definition(
    "fleetshare.dev/v1alpha1",
    "UsageRecord",
    "usagerecords",
    namespaced=True,
    description="What `fleetshare report` reads, as the controller writes it. Its fields are internal.",
    spec=RecordSpec,
    status=NoStatus,
    columns=(),
    is_internal=True,
)
