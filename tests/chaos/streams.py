"""Made-up watch streams. Each check passes one that keeps its promise, and fails one that just breaks it."""

import itertools

from chaos import devices
from chaos.observer.findings import Findings
from chaos.observer.objects import USER
from chaos.observer.view import View
from fleetshare.kube.kinds import timestamp
from tests.helpers import GPU

READY = {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}
USERS = {"limit": {GPU: 1}, "overrides": [{"name": "bob", "limit": {GPU: 2}}]}
GANG = {"annotations": {"fleetshare.dev/min-pods": "3"}}
OF_GANG = GANG | {"ownerReferences": [{"uid": "a/j"}]}

_versions = itertools.count(1)


def thing(name, namespace="", metadata=None, **fields):
    identity = {"name": name, "namespace": namespace, "uid": f"{namespace}/{name}", "generation": 1}
    return {"metadata": identity | {"resourceVersion": str(next(_versions))} | (metadata or {}), **fields}


def pod(name, namespace="a", gpus=1, *, gated=False, ended_by="", node="node", phase="Running", **metadata):
    conditions = [{"type": "Ready", "status": str(not gated)}]
    if ended_by:
        conditions.append({"type": "DisruptionTarget", "status": "True", "reason": ended_by})
        metadata["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    spec = {"containers": [{"resources": {"requests": {GPU: str(gpus)}}}]}
    spec |= {"schedulingGates": [{"name": "gate"}]} if gated else {"nodeName": node}
    return thing(name, namespace, metadata, spec=spec, status={"phase": phase, "conditions": conditions})


def claiming(name, **options):
    made = pod(name, gpus=0, **options)
    made["spec"]["resourceClaims"] = devices.claims(1)
    return made


def job(name, size=1, *, suspend=False, status=None, **metadata):
    containers = [{"resources": {"requests": {}, "limits": {GPU: 1}}}]
    template = {"metadata": metadata, "spec": {"containers": containers}}
    spec = {"suspend": suspend, "parallelism": size, "completions": size, "template": template}
    return thing(name, "a", spec=spec, status=status or {})


def reservation(tenant, gpus, start=0, seconds=1000, **status):
    spec = {"tenant": tenant, "resources": {GPU: gpus}, "start": timestamp(start), "duration": f"{seconds}s"}
    return thing("booking", spec=spec, status=READY | status)


def gpu_quota(hard=2, **status):
    return thing("l", "a", spec={"hard": {"requests.gpu": hard}}, status=READY | status)


def of(user):
    return {"labels": {USER: user}}


def evicted(name, namespace="a", **options):
    return pod(name, namespace, ended_by="EvictionByEvictionAPI", **options)


class Stream:
    """A cluster of 8 GPUs, with the Queue tenants a and b."""

    def __init__(self, check=None, site="c1"):
        self.view, self.findings, self.now = View(site), Findings(), 0
        self.check = check and check(self.view, self.findings)
        self.put("nodes", thing("node", status={"allocatable": {GPU: "8"}}))
        for name in "ab":
            self.put("namespaces", thing(name))
            self.tenant(name)

    def tenant(self, namespace, status=None, **spec):
        spec = {"enforcement": "Queue", "weight": 1} | spec
        self.put("quotaallocators", thing("team", namespace, spec=spec, status=READY | (status or {})))

    def put(self, kind, *manifests, event="MODIFIED"):
        for each in manifests:
            change = self.view.apply(kind, event, each, self.now)
            if self.check:
                self.check.see(change)

    def pods(self, namespace, count, prefix="p", **options):
        self.put("pods", *(pod(f"{prefix}{i}", namespace, **options) for i in range(count)))

    def lead(self, seconds, holder="one", every=2):
        """Let time pass, with a leader that renews its Lease."""
        for _ in range(0, seconds, every):
            self.now += every
            spec = {"holderIdentity": holder, "renewTime": timestamp(self.now)}
            self.put("leases", thing("fleetshare", "fleetshare-system", spec=spec))

    def checks(self):
        """Those that were violated."""
        self.violations()
        return [each.check for each in self.findings.violations]

    def violations(self):
        getattr(self.check, "finish", lambda: None)()
        return [each.text for each in self.findings.violations]
