"""QueueListing: a tenant's queue, published in its namespace so that the `view` role can read it."""

from typing import Annotated

from fleetshare.api.definition import Definition
from fleetshare.api.fields import Conditions, Fields, doc


class ListingSpec(Fields, frozen=True):
    digest: Annotated[str, doc("Of `data`.")] = ""
    data: Annotated[str, doc("JSON, compressed with zlib, in base64.")] = ""


class NoStatus(Fields, frozen=True):
    conditions: Conditions = ()


LISTING = Definition(
    "fleetshare.dev/v1alpha1",
    "QueueListing",
    "queuelistings",
    namespaced=True,
    description="What `fleetshare queue` shows, as the controller writes it. Its fields are internal.",
    spec=ListingSpec,
    status=NoStatus,
    columns=(),
    only_name="fleetshare",
    is_internal=True,
)
