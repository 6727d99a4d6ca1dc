"""The terms of a pod's release, which are stored on it as JSON. Nothing that changes later alters them."""

from functools import lru_cache
from typing import Annotated

import msgspec

from fleetshare.engine.scheduler.model import Admission, Membership, Role


class ReleaseTerms(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", cache_hash=True):
    job: str = ""
    min_pods: Annotated[int, msgspec.Meta(ge=1)] = 1
    workload: str = ""
    role: Role = ""
    goes_whole: bool = False
    not_reclaimable: str = ""
    """Why. A disruption budget is no part of this, as it is always honoured."""
    max_runtime: Annotated[int, msgspec.Meta(ge=0)] = 0
    """In seconds."""

    @property
    def membership(self) -> Membership | None:
        return Membership(self.workload, self.role, self.goes_whole) if self.workload else None


def written(admission: Admission) -> str:
    """A job that could not be evicted for a CapacityReservation must not outlast its deadline of now."""
    pod = admission.pod
    why = "" if pod.by_budget else pod.non_preemptible
    most = pod.limit + 1 if admission.keeps_limit and pod.limit != pod.max_runtime else pod.max_runtime
    terms = ReleaseTerms(pod.job, pod.min_count, *(pod.membership or Membership("")), why, int(most))
    return msgspec.json.encode(terms).decode()


@lru_cache(maxsize=4096)
def read(text: str) -> ReleaseTerms | None:
    try:
        return msgspec.json.decode(text, type=ReleaseTerms)
    except msgspec.DecodeError:
        return None
