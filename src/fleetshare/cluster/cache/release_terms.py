"""The terms of a pod's release, which are stored on it as JSON. Nothing that changes later alters them."""

from functools import lru_cache
from typing import Annotated

import msgspec

from fleetshare.engine.scheduler.model import Membership, Pod, Role


class ReleaseTerms(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", cache_hash=True):
    job: str = ""
    min_pods: Annotated[int, msgspec.Meta(ge=1)] = 1
    workload: str = ""
    role: Role = ""
    goes_whole: bool = False
    not_reclaimable: str = ""
    """Why. A disruption budget is no part of this, as it is always honoured."""

    @property
    def membership(self) -> Membership | None:
        return Membership(self.workload, self.role, self.goes_whole) if self.workload else None


def written(pod: Pod) -> str:
    why = "" if pod.by_budget else pod.non_preemptible
    workload, role, goes_whole = pod.membership or Membership("")
    return msgspec.json.encode(ReleaseTerms(pod.job, pod.min_count, workload, role, goes_whole, why)).decode()


@lru_cache(maxsize=4096)
def read(text: str) -> ReleaseTerms | None:
    try:
        return msgspec.json.decode(text, type=ReleaseTerms)
    except msgspec.DecodeError:
        return None
