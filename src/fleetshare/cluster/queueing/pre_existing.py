"""Which pods ran before their tenant became a Queue. Those are never evicted.

`status.queueStart` has a time by which gating was surely in force. A pod that is older, and that the queue
admitted all the same, gets the annotation `fleetshare.dev/released` in that write: the start of its
allocator's UID, and that one's generation.
"""

from typing import NamedTuple

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.status import ready_condition
from fleetshare.kube.kinds import Json, seconds, timestamp

QUEUED = "Its pods are queued."
WHY = "it ran before its tenant became a Queue"

_MARGIN_SECONDS = 5  # for other API servers to load the webhook, and for their clocks


class Term(NamedTuple):
    uid: str
    generation: int
    first_generation: int
    start: float
    """Infinite until gating is in force."""

    def predates(self, pod: Consumer) -> bool:
        if pod.gated or max(pod.created, pod.started or 0) > self.start:
            return False
        uid, _, generation = pod.traits.released.partition("/")
        return not (uid == self.uid and generation.isdecimal() and int(generation) >= self.first_generation)

    def mark(self, pod: Consumer) -> str:
        """The annotation that its admission must add, if any."""
        return f"{self.uid}/{self.generation}" * (pod.created <= self.start)

    def stored(self, now: float) -> Json:
        """For the status, once gating is in force."""
        start = now + _MARGIN_SECONDS if self.start == float("inf") else self.start
        return {"time": timestamp(start), "generation": self.first_generation}


def term_of(state: State, namespace: str) -> Term | None:
    if namespace not in state.queues:
        return None
    meta, status = (allocator := state.allocators[namespace][0]).meta, allocator.status
    first, start = state.queues[namespace], float("inf")
    if stored := status.get("queueStart"):
        first, start = stored["generation"], seconds(stored["time"])
    elif ready_condition(status).get("message", "").startswith(QUEUED):  # by a release that kept no start
        start = seconds(meta.creation_timestamp)
    return Term(meta.uid[:8], meta.generation, first, start)
