"""The cluster of the manifests, and the pods of a trace's jobs, by the controller's own translation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from math import ceil

import msgspec

from fleetshare.api.validation import suggest
from fleetshare.cluster import GATE, MIN_PODS
from fleetshare.cluster.cache import pods, stamps
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.feeds import of_devices, of_shares
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.devices.claims import DeviceClass
from fleetshare.cluster.limits import terms
from fleetshare.cluster.queueing import inputs, time_limits
from fleetshare.cluster.workloads.table import Table
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.selectors import Requirement
from fleetshare.engine.simulator.driver import Simulation, Snapshot
from fleetshare.engine.simulator.trace import Job, Quota
from fleetshare.files.manifests import Remarks
from fleetshare.kube.kinds import DEVICE_CLASS, POD, Json
from fleetshare.report import plan, reservations, words
from fleetshare.simulate.reading import Row

_MOST_WARNINGS = 10
_USUAL_PODS = {"pods": 110 * MILLI}  # a Node that is written by hand seldom says


class Cluster:
    def __init__(self, state: State, remarks: Remarks) -> None:
        """It is of no use if that adds errors."""
        self._state, self._remarks = state, remarks
        self._leave_out_pods()
        self._serve_plain_requests()
        self.allocation = allocation = allocate(state.snapshot())
        self._bearings = inputs.limits_by_queue(state, allocation)
        self._table = Table(state.policy_spec)
        self._nodes = {
            name: node._replace(allocatable={**_USUAL_PODS, **node.allocatable})
            for name, each in state.store.nodes.items()
            if each.is_selected(state.policy_spec.node_selector) and (node := inputs.node(name, each))
        }
        rules = inputs.rules(allocation, self._bearings)
        self.snapshot = Snapshot(rules, {name: (each, True) for name, each in self._nodes.items()})
        installed = resources.total(*(each.allocatable for each in self._nodes.values()))
        kinds = [name for name in resources.without_models(rules.pool) if resources.is_gpu(name)]
        self.resource = max(kinds, key=lambda name: installed.get(name, 0), default="")
        self.capacity = rules.pool.get(self.resource, 0) // MILLI
        self._affinity, self._sizes = cache(self._find_affinity), cache(self._find_sizes)
        self._like = cache(self._nameless_job)
        self._models = resources.models_of(self.resource, installed)

        report = plan.of(state, allocation)
        remarks.notes += report.warnings
        reserved = reservations.planned(allocation, reservations.in_an_empty_cluster(state, allocation, 0), 0)
        for rows in (report.groups, report.tenants, report.limits, reserved):
            remarks.notes += [f"{each.label}: {each.message}" for each in rows if not each.ready]
        if not (installed.get(self.resource) and self.capacity):
            remarks.errors.append(
                "the manifests have no Node with GPUs that are shared; add the output of "
                "`kubectl get nodes -o json`, and check the SharePolicy's nodeSelector and resources"
            )
        elif rules.elastic:
            remarks.errors.append(
                f"spec.capacity of the SharePolicy has more {min(rules.elastic)} than the Nodes, and no "
                "autoscaler is simulated; add a Node for each that it could bring up, or remove that field"
            )
        elif len(kinds) > 1:
            remarks.notes.append(f"the nodes have {words.some(kinds)}; the jobs ask for {self.resource}")

    def jobs(self, rows: Sequence[Row], source: str) -> list[Job]:
        self._check(rows, source)
        if self._remarks.errors:
            return []
        if idle := [each.line for each in rows if not each.gpus]:
            self._remarks.notes.append(
                f"{source}: line {idle[0]}: left out {words.count(len(idle), 'job')} with no GPU"
            )
        made = {row: self._job(row) for row in rows if row.gpus}
        alike: dict[tuple[str, int, str, bool], list[Row]] = {}
        for row in made:
            alike.setdefault((row.tenant, row.gpus, row.model, self._asks_too_much(row)), []).append(row)
        faults = [(own, why) for own in alike.values() if (why := self._never(own[0], made[own[0]]))]
        for own, why in faults[:_MOST_WARNINGS]:
            who = f"job {own[0].job[:70]}" + f", like {len(own) - 1} more," * (len(own) > 1)
            self._remarks.notes.append(
                f"{source}: line {own[0].line}: {who} can never start, and is scored as waiting. {why}"
            )
        if more := sum(len(own) for own, _ in faults[_MOST_WARNINGS:]):
            self._remarks.notes.append(f"{source}: {more} more can never start")
        never = {row for own, _ in faults for row in own}
        return [replace(job, template=None) if row in never else job for row, job in made.items()]

    def _leave_out_pods(self) -> None:
        feed = next(each for each in of_shares(self._state) if each.kind == POD)
        if keys := [(namespace, name) for namespace, own in self._state.store.pods.items() for name in own]:
            self._remarks.notes.append(f"left out the manifests' {words.count(len(keys), 'Pod')}")
        for key in keys:
            feed.put(key, None, None)

    def _serve_plain_requests(self) -> None:
        """A trace does not say how its jobs ask for GPUs, so they may have those of ResourceSlices too."""
        feed = next(each for each in of_devices(self._state) if each.kind == DEVICE_CLASS)
        for resource in list(self._state.models.devices.inventory.claims_only):
            feed.put(("", resource), None, DeviceClass(("false",), resource))

    def _check(self, rows: Sequence[Row], source: str) -> None:
        tenants, models = self.allocation.tenants, list(map(resources.model_name, self._models))
        seen: set[tuple[str, str]] = set()
        for row in rows:
            if self._remarks.has_enough_errors:
                return
            if row.tenant not in tenants and ("tenant", row.tenant) not in seen:
                cure = suggest(row.tenant, tenants) if tenants else "add one"
                fault = f"tenant {row.tenant[:70]!r} has no QuotaAllocator in the manifests"
                self._remarks.errors.append(f"{source}: line {row.line}: {fault}; {cure}")
            if row.model and row.model not in models and ("model", row.model) not in seen:
                cure = suggest(row.model, models) if models else "label the nodes, or leave the column empty"
                self._remarks.errors.append(
                    f"{source}: line {row.line}: no node has the GPU model {row.model[:70]!r}; {cure}"
                )
            seen |= {("tenant", row.tenant), ("model", row.model)}

    def _job(self, row: Row) -> Job:
        like = self._like(row.tenant, row.gpus, row.model)
        pod = like.template
        assert pod is not None
        job = f"Job {row.job}" if pod.job == "StatefulSet " else pod.job
        has_users = row.tenant in self._state.with_users
        pod = replace(pod, job=job, source=row.job, user=stamps.user(row.user) * has_users)
        if pod.gated:
            limits = time_limits.of_tenant(self._state, row.tenant), ceil(row.limit or 0)
            pod.limit = pod.max_runtime = min(filter(None, limits), default=0)
        return Job(row.job, row.tenant, row.submit, row.duration, like.gpus, like.pods, pod, like.charges)

    def _nameless_job(self, tenant: str, gpus: int, model: str) -> Job:
        count = ceil(gpus / max(self._sizes(model)))
        each, state = ceil(gpus / count), self._state
        found = self._consumer(each, count, self._affinity(model), tenant in state.queues)
        made = inputs.pod((tenant, ""), found, self._bearings.get(tenant), state.owners, None)
        if tenant in self._bearings:
            inputs.protect(made, found, self._table)
            made = inputs.in_queue(made, found, state) if made.gated else inputs.harmless(made)
        return Job("", tenant, 0, 0, each * count, count, made, tuple(self._charges(tenant, found)))

    def _consumer(self, gpus: int, count: int, affinity: Json | None, gated: bool) -> Consumer:
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet"}  # whose pods come back, with no back-off
        manifest = {
            "metadata": {
                "name": "job",
                "annotations": {MIN_PODS: str(count)},
                "ownerReferences": [owner | {"controller": True}],
            },
            "spec": {
                "containers": [{"name": "job", "resources": {"limits": {self.resource: str(gpus)}}}],
                "tolerations": [{"operator": "Exists"}],
                "schedulingGates": [{"name": GATE}] * gated,
                **({"affinity": affinity} if affinity else {}),
            },
        }
        found = pods.read(msgspec.convert(manifest, PodWire))
        assert found is not None
        return self._state.models.charged(found)

    def _find_affinity(self, model: str) -> Json | None:
        """What a user would write to get this model."""
        key, flavors = resources.model_key(self.resource, model), self._consumer(1, 1, None, True).flavors
        wanted: Sequence[Requirement] = next((each.affinity for each in flavors if key in each.models), ())
        required = {"nodeSelectorTerms": [{"matchExpressions": [each._asdict() for each in wanted]}]}
        return (
            {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}} if wanted else None
        )

    def _find_sizes(self, model: str) -> Counter[int]:
        """How many nodes have each number of its GPUs."""
        key = resources.model_key(self.resource, model) if model else self.resource
        return Counter(each.allocatable.get(key, 0) // MILLI for each in self._nodes.values())

    def _charges(self, namespace: str, pod: Consumer) -> Iterator[tuple[Quota, int]]:
        """What the API server and the webhook count when it is created."""
        if not (tenant := self.allocation.tenants[namespace]).queued:
            for name, most in {self.resource: tenant.share[self.resource], **tenant.model_limits}.items():
                if name in pod.requests:
                    yield Quota(f"{name} in the quota of {namespace}", name, most), pod.requests[name]
        for limit in self._state.limits.of(namespace):
            if limit.applies and limit.terms.covers(pod):
                for key, amount in terms.charge(limit.terms.hard, *pod.charged).items():
                    label, name = f"{key} in {limit.label} of {namespace}", terms.meter(key).resources[-1]
                    yield Quota(label, name, limit.terms.hard[key]), amount

    def _asks_too_much(self, row: Row) -> bool:
        return (row.limit or 0) > time_limits.of_tenant(self._state, row.tenant) > 0

    def _never(self, row: Row, job: Job) -> str:
        """Why it could not start even in an empty cluster, if so."""
        if self._asks_too_much(row):
            return "Its limit is more than its tenant's maxRuntime, so it is refused."
        each = job.gpus // job.pods
        places = sum(size // each * nodes for size, nodes in self._sizes(row.model).items())
        if places < job.pods:
            return f"It needs {job.pods} pods of {words.count(each, 'GPU')}, and the nodes hold {places}."
        for quota, amount in job.charges:
            if (asked := amount * job.pods) > quota.most:
                needs, most = (resources.render_one(quota.resource, n) for n in (asked, quota.most))
                return f"It needs {needs} of {quota.label}, which allows {most}."
        assert job.template is not None
        gang = [replace(job.template, uid=str(number)) for number in range(job.pods)]
        for pod in gang:
            self._empty.put(pod)
        self._empty.decide()
        found = [reason.text for _, reason in self._empty.reasons(gang[:1]) if reason.code == "CannotFit"]
        self._empty.delete(pod.uid for pod in gang)
        return "".join(found)

    @cached_property
    def _empty(self) -> Simulation:
        return Simulation(replace(self.snapshot, rules=replace(self.snapshot.rules, reservations=())), 0)
