"""Read the few fields that the checks need out of Kubernetes' JSON."""

import re
from collections.abc import Mapping
from datetime import datetime
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

Json: TypeAlias = dict[str, Any]

GPU = "nvidia.com/gpu"
USER = "chaos.fleetshare.dev/user"
"""The label by which the load says as whom it created a job."""
_SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_SUFFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def quantity(text: str | int) -> Fraction:
    parts = re.fullmatch(r"([\d.]+)(\D*)", str(text))
    if parts is None:
        raise ValueError(f"{text!r} is no quantity")
    return Fraction(parts[1]) / 1000 if parts[2] == "m" else Fraction(parts[1]) * _SUFFIXES[parts[2]]


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def dig(found: Any, *path: str) -> Any:
    """None if anything on the way is absent."""
    for name in path:
        found = (found or {}).get(name)
    return found


def gpus(found: Json, *path: str) -> int:
    """In the resource map at `path`."""
    return int(quantity(dig(found, *path, GPU) or 0))


def condition(found: Json, kind: str) -> Json:
    """Empty unless it is true."""
    conditions = dig(found, "status", "conditions") or ()
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, "True")), {})


def is_ready(found: Json) -> bool:
    return bool(condition(found, "Ready").get("observedGeneration") == found["metadata"]["generation"])


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    owner: str
    requests: Mapping[str, Fraction]
    gpus: int
    claimed: int
    """As many of those as come by ResourceClaims."""
    node: str
    gated: bool
    unschedulable: bool
    ready: bool
    finished: bool
    leaving: bool
    disrupted_by: str

    @property
    def holds_room(self) -> bool:
        return not self.gated and not self.finished

    @property
    def is_active(self) -> bool:
        return self.holds_room and not self.leaving

    @property
    def user(self) -> str:
        return self.labels.get(USER, "")

    @property
    def quorum(self) -> int:
        return int(self.annotations.get("fleetshare.dev/min-pods", 1))

    @property
    def step(self) -> str:
        """The same for pods that are released and evicted together."""
        return self.owner if self.quorum > 1 else self.uid

    def matches(self, selector: Json | None) -> bool:
        return bool((dig(selector, "matchLabels") or {}).items() <= self.labels.items())


def pod(found: Json) -> Pod:
    """The load's pods have one container, and the name of a claim's template ends in its number of GPUs."""
    meta, spec = found["metadata"], found["spec"]
    resources = spec["containers"][0]["resources"]
    claimed = sum(int(each["resourceClaimTemplateName"][-1]) for each in spec.get("resourceClaims", ()))
    scheduled = dig(found, "status", "conditions") or ()
    count = claimed + (gpus(resources, "requests") or gpus(resources, "limits"))
    return Pod(
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta["uid"],
        labels=meta.get("labels", {}),
        annotations=meta.get("annotations", {}),
        owner=next((each["uid"] for each in meta.get("ownerReferences", ())), ""),
        requests={name: quantity(amount) for name, amount in resources["requests"].items()}
        | {GPU: Fraction(count)},
        gpus=count,
        claimed=claimed,
        node=spec.get("nodeName", ""),
        gated=bool(spec.get("schedulingGates")),
        unschedulable=not spec.get("nodeName") and any(x.get("reason") == "Unschedulable" for x in scheduled),
        ready=bool(condition(found, "Ready")),
        finished=dig(found, "status", "phase") in ("Succeeded", "Failed"),
        leaving="deletionTimestamp" in meta,
        disrupted_by=condition(found, "DisruptionTarget").get("reason", ""),
    )


class Job(NamedTuple):
    pod: Pod
    """Like those that it creates, with its own name and UID."""
    left: int
    """How many of those it needs at once."""
    is_suspended: bool


def job(found: Json) -> Job:
    spec, template = found["spec"], found["spec"]["template"]
    like = pod(template | {"metadata": found["metadata"] | template["metadata"]})
    left = min(spec["parallelism"], spec["completions"] - (dig(found, "status", "succeeded") or 0))
    has_failed = condition(found, "FailureTarget") or condition(found, "Failed")
    return Job(like._replace(gated=True), 0 if has_failed else left, bool(spec.get("suspend")))
