"""Explain a pod, or the pods of a job, in any state."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf

from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot, ReadOnlyView
from fleetshare.engine.resources import render
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.words import totals, user_title
from fleetshare.explain import owners, times, waits
from fleetshare.explain.answers import Answer, PodAnswer, PodState
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError
from fleetshare.kube.kinds import POD
from fleetshare.report import events, reasons, words
from fleetshare.report.events import Event

_MOST_NAMED = 8


class Pods:
    def __init__(
        self, client: Client, reader: ReadOnlyView, cluster: ClusterSnapshot, namespace: str
    ) -> None:
        self._client, self._reader, self._cluster, self._namespace = client, reader, cluster, namespace
        self._pods = [each for each in cluster.snapshot.pods if each.namespace == namespace]
        self._tenant = cluster.allocation.tenants.get(namespace)

    async def one(self, answer: Answer, name: str) -> None:
        if pod := next((each for each in self._pods if each.name == name), None):
            await self._describe(answer, [pod])
            return
        told = [
            each for each in await self._events(events.OURS) if (each.kind, each.name) == (POD.kind, name)
        ]
        evictions = [each for each in told if each.reason in events.EVICTIONS]
        found = await self._client.find(POD, name, self._namespace)
        if found is None and not evictions:
            raise KubeError(f"there is no pod {name} in namespace {self._namespace}; check --namespace")
        answer.pod = PodAnswer(name=name, job="", state="Ended")
        answer.sentences.append(f"Pod {name} {'has ended' if found else 'is gone'}, and counts for nothing.")
        for each in evictions[-1:]:
            answer.pod.reason, answer.pod.message = each.reason, each.message
            answer.sentences.append(f"{self._ago(each)} it was told: {each.message}")

    async def job(self, answer: Answer, kind: str, name: str) -> None:
        """The kind `job` stands for any."""

        def is_meant(job: str) -> bool:
            own = job.split()
            return own[1:2] == [name] and kind in ("job", own[0].lower(), f"{own[0].lower()}s")

        state = self._reader.state
        consumers, owner = (
            state.store.pods.get(self._namespace, {}),
            owners.find(state, self._namespace, kind, name),
        )

        def is_its(pod: Pod) -> bool:
            found = consumers[pod.name]
            is_owned = owner is not None and state.owners.top_of(self._namespace, found) is owner
            return is_owned or is_meant(pod.job) or is_meant(found.job)

        pods = list(filter(is_its, self._pods))
        refusals = [
            each
            for each in await self._events("reason=FailedCreate")
            if name in (each.name, each.name.rpartition("-")[0] * (each.kind == "ReplicaSet"))
        ]
        if not (pods or refusals or owner):
            known = sorted(
                {(each.job or consumers[each.name].job).partition(" ")[2] for each in self._pods} - {""}
            )
            hint = f"the jobs there are {words.some(known, _MOST_NAMED)}" if known else "check --namespace"
            hint += ". `explain` takes a pod, a job, a tenant or a group" * (kind != "job")
            raise KubeError(f"{kind} {name} has no unfinished pods in namespace {self._namespace}; {hint}")
        real = [each for each in pods if not each.expected]
        answer.pods = dict(Counter(map(_state, real)))
        states = ", ".join(f"{number} {state.lower()}" for state, number in answer.pods.items())
        if real or not owner:
            answer.sentences.append(
                f"Job {name} has {words.count(len(real), 'unfinished pod')}{': ' * bool(real)}{states}."
            )
        answer.sentences += owners.standing(state, owner) if owner else ()
        if real and (later := sum(each.expected == "later" for each in pods)):
            answer.sentences.append(f"It is admitted with room for {words.count(later, 'more pod')} to come.")
            pods = real
        if (min_count := max((each.min_count for each in pods), default=1)) > 1:
            answer.sentences.append(
                f"It is a gang: {min_count} of its pods start together, and are evicted together."
            )
        answer.sentences += [
            f"{self._ago(each)} a pod of its was refused: {each.message}" for each in refusals[-1:]
        ]
        for phase in ("Waiting", "Released", "Running", "Leaving"):
            if chosen := [each for each in pods if _state(each) == phase]:
                await self._describe(answer, chosen)
                return

    async def _describe(self, answer: Answer, pods: Sequence[Pod]) -> None:
        """They are all in one state."""
        state, cluster = self._reader.state, self._cluster
        published = reasons.Published(await reasons.read(self._client, self._namespace), state, cluster.now)
        if _state(pods[0]) == "Waiting" and self._namespace in state.queues:
            if self._reader.namespace:
                answer.pod, sentences = waits.in_namespace(cluster, pods, published)
            else:
                answer.pod, sentences = waits.in_cluster(cluster, pods)
            first = next((each for each in pods if each.name == answer.pod.name), pods[0])
            answer.sentences += [*sentences, *times.of_waiting(answer.pod, first, published, cluster.now)]
            return
        ends = {each.uid: cluster.simulation.view.ends_at(each) for each in pods if each.limit}
        if not self._reader.namespace:
            cluster.simulation.go_on()
        pod = next((each for each in pods if each.uid in cluster.simulation.evicted), pods[-1])
        requests = words.requests(pod.requests)
        answer.pod = found = PodAnswer(
            name=pod.name, job=pod.job, state=_state(pod), requests=render(requests)
        )
        doing = {
            "Waiting": "has our gate, though its namespace has no queue. That goes once no hard limit "
            "is in its way",
            "Released": "is not held by Fleetshare, and waits for the scheduler",
            "Running": f"runs on node {pod.node}",
            "Leaving": "is being deleted",
        }[found.state]
        answer.sentences.append(f"Pod {pod.name} {doing}. It requests {totals(requests)}.")
        if found.state == "Released":
            claimed = state.store.pods[pod.namespace][pod.name].claimed
            answer.sentences += [claimed.remark] if claimed and claimed.remark else []
            answer.sentences += await self._of_scheduler(pod)
        if found.state != "Leaving":
            answer.sentences += times.of_running(pod, ends.get(pod.uid, inf), published, cluster.now)
            answer.sentences += self._of_eviction(pod, found)

    async def _of_scheduler(self, pod: Pod) -> list[str]:
        if pod.other_gates:
            return [f"Other controllers' gates hold it: {', '.join(pod.other_gates)}."]
        status = (await self._client.find(POD, pod.name, self._namespace) or {}).get("status", {})
        said = (
            each.get("message") for each in status.get("conditions", ()) if each["type"] == "PodScheduled"
        )
        return [f"The scheduler says: {each}" for each in said if each]

    def _of_eviction(self, pod: Pod, found: PodAnswer) -> Iterator[str]:
        tenant, rules = self._tenant, self._cluster.snapshot.rules
        if tenant is None:
            yield (
                f"Namespace {self._namespace} has no QuotaAllocator, so it is in no share, and is "
                "never evicted."
            )
        elif not tenant.queued:
            yield "It counts against its tenant's ResourceQuota. A Quota tenant's pods are never evicted."
        elif tenant.observed:
            named = (tenant.allocator.status.get("observed") or {}).get("pods", ())
            fate = next((each for each in named if each["name"] == pod.name), None)
            would = fate and {"Wait": "wait", "BeEvicted": "be evicted"}[fate["would"]]
            yield "Its tenant is only observed." + (
                f" In a queue it would {would}. {fate['message']}" if fate else ""
            )
        elif pod.non_preemptible:
            yield f"It is never evicted, because {pod.non_preemptible}."
        elif evicted := self._cluster.simulation.evicted.get(pod.uid):
            assert evicted.reason is not None
            found.evicted_after, (found.reason, found.message) = round(evicted.after, 1), evicted.reason
            when = f"in about {words.duration(evicted.after)}" if evicted.after >= 1 else "now"
            yield f"If nothing else changes, it is evicted {when}. {found.message}"
        elif self._reader.namespace:
            yield "It can be evicted while its tenant is above its share, for a tenant that is below its own."
        elif rules.evict:
            least = self._cluster.simulation.view.min_runtime(self._namespace)
            once = f" once it has run for {words.duration(least)}," * bool(least)
            yield (
                f"Nothing that waits now would have it evicted. That can happen{once} while its tenant is "
                "above its share."
            )
        else:
            yield "The policy allows no reclaim, so it is not evicted for another tenant's share."
        own = rules.tenants.get(self._namespace)
        if own and own.users and rules.evict and not (pod.non_preemptible or found.evicted_after is not None):
            yield f"It can also go for another user, while {user_title(pod.user)} is above their share."
        if rules.consolidate and pod.movable_to and pod.min_count == 1 and not pod.non_preemptible:
            yield "It may be moved to another node, to clear its own for a larger job."

    async def _events(self, selector: str) -> list[Event]:
        with suppress(ForbiddenError):
            return await events.find(self._client, self._namespace, selector)
        return []

    def _ago(self, event: Event) -> str:
        return f"{words.duration(max(0, self._cluster.now - event.at))} ago"


def _state(pod: Pod) -> PodState:
    if pod.gone_by is not None:
        return "Leaving"
    return "Running" if pod.node else "Waiting" if pod.gated else "Released"
