"""Why a tenant's pods wait, from its QueueListing. The `view` role may read that."""

from contextlib import suppress

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import listings
from fleetshare.cluster.queueing.listings import Listing, Row
from fleetshare.engine.scheduler.model import Pod, Reason
from fleetshare.engine.scheduler.view import LENT, place
from fleetshare.engine.words import as_of
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError

SHORT = {
    "NoRoom": "no room",
    "RoomHeld": "what is free is reserved",
    "ReclaimBlocked": "no room; none is reclaimed yet",
    "Reclaiming": "room is being made",
    "GuaranteedToOthers": "room is guaranteed to others",
    "LimitReached": "at a limit",
    "UserLimitReached": "at its user's limit",
    "BudgetSpent": "its budget is spent",
    "BehindLargerJob": "room is gathered for an earlier job",
    "WorkersFirst": "earlier jobs' workers go first",
    "HeadFirst": "waits for its head",
    "CannotFit": "can never run as it is",
    "GangIncomplete": "its gang lacks pods",
    "JobStuck": "could not start",
    "BackingOff": "backs off after failed pods",
    "OtherGate": "another controller holds it",
    "OwnerUnknown": "its job is not ready",
    "VolumeNotReady": "a volume is not ready",
    "ClaimNotReady": "a claim of devices is not ready",
    "ReleaseFailed": "its release is refused",
    "Unschedulable": "no node takes it",
    "Unknown": "not yet in the queue",
    "": "starting",
}


class Published:
    def __init__(self, listing: Listing, state: State, now: float) -> None:
        self.listing, self._state, self._now = listing, state, now
        placed = zip(listing.rows, listing.places(), strict=True)
        self._rows = {(row.kind, row.name, row.user): (row, number) for row, number in placed if number}
        self._running = {(x.kind, x.name, x.user): x for x in listing.rows if x.state != "Waiting"}

    def row(self, pod: Pod) -> tuple[Row, int] | None:
        """With its place."""
        return self._rows.get((*listings.job_of(self._state, pod.namespace, pod.name), pod.user))

    def running(self, pod: Pod) -> Row | None:
        return self._running.get((*listings.job_of(self._state, pod.namespace, pod.name), pod.user))

    def why(self, pod: Pod) -> Reason | None:
        if (found := self.row(pod)) is None:
            return None
        row, number = found
        code, text = self.listing.reasons[row.apart.get(pod.name, row.reason)]
        if row.is_in_line and pod.name not in row.apart and code != "Reclaiming":
            own, *loans = text.partition(LENT)
            text = "".join((own, place(number - 1, pod.namespace), *loans))
        return Reason(code, as_of(text, self._now)) if code else None


async def read(client: Client, namespace: str) -> Listing:
    with suppress(ForbiddenError):
        if found := await client.find(listings.KIND, listings.NAME, namespace):
            return listings.read(found["spec"].get("data", ""))
    return Listing()
