"""The leader's care of the webhook: its certificate, its configuration, and proof that it is called."""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable
from itertools import chain

import msgspec

from fleetshare.admission import budgets, certificates, entries, probe, webhooks
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.admission.identity import Identity, Registration
from fleetshare.admission.webhooks import Endpoint
from fleetshare.cluster import MANAGED_BY_US, SYSTEM_NAMESPACE
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.problems import Problem, without_token
from fleetshare.engine import resources
from fleetshare.kube import pki
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConflictError, KubeError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import Json, Kind
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.02
_PATIENCE_SECONDS = 5
_OLD_AUTHORITY_SECONDS = 600
_MOST_OLD_AUTHORITIES = 4  # each new leader counts that time afresh, and every entry repeats them all
_LONGEST_SLEEP_SECONDS = 3600  # timers stand still while a machine sleeps, and certificates do not

NO_WEBHOOK = Problem(
    "NoWebhook",
    "This is not enforced, because the controller runs outside the cluster and the API server cannot "
    "call it; run it in the cluster, or pass --webhook-url.",
)

_ByRoute = dict[str, list[Json]]

log = logging.getLogger(__name__)


class _BlockedError(KubeError):
    """Something that is not ours stands in the way."""


class Registrar(Listener):
    """Lasts one term of leadership."""

    def __init__(
        self,
        client: Client,
        state: State,
        identity: Identity,
        endpoint: Endpoint,
        term: int,
        *,
        is_agent: bool,
    ) -> None:
        self.queue = WorkQueue[None]("webhook", self._reconcile)
        self.on_verdict: list[Callable[[], None]] = []
        self._client, self._state, self._identity, self._endpoint = client, state, identity, endpoint
        # A failed call shows its URL to whoever made the pod. So an outage, which ends a term, ends a token.
        self._token = secrets.token_hex(16)
        self._retire_at: dict[bytes, float] = {}
        self._own_user, self._term, self._is_agent = "", term, is_agent
        self._stopped: set[str] = set()
        """The Quota tenants that have a spent budget."""
        self._proofs: dict[Kind, str] = {}
        self._proven: set[object] = set()
        self._failing_since: float | None = None
        self._problem: Problem | None = None

    async def run(self) -> None:
        self._identity.on_change = self.limits_changed
        try:
            with self._state.listening(self):
                self._stopped = set() if self._state.paused else budgets.stopped(self._state)
                self.queue.add(None)
                await self.queue.run()
        finally:
            self._identity.on_change = lambda: None

    def enforcement(self, limit: Limit) -> list[Problem] | None:
        return self._verdict(limit.reach)

    def gating(self, namespace: str) -> list[Problem] | None:
        return self._verdict(self._mode(namespace))

    def _mode(self, namespace: str) -> tuple[object, ...]:
        return namespace, self._state.mode(namespace)[1:], self._state.limited(namespace)

    def limits_changed(self) -> None:
        self.queue.add(None, _GATHER_SECONDS)

    def spending_changed(self) -> None:
        state = self._state
        if (
            stopped := {x for x in state.spending.usage.spent if not state.has_live_share(x)}
        ) != self._stopped:
            self._stopped = stopped
            self.limits_changed()

    def queues_changed(self, namespace: str) -> None:
        self._proven.discard(self._mode(namespace))
        self.limits_changed()

    def _verdict(self, subject: object) -> list[Problem] | None:
        if self._problem is not None:
            return [self._problem]
        return [] if subject in self._proven else None

    async def _reconcile(self, _: None) -> float | None:
        identity = self._identity
        await identity.secrets.synced.wait()
        await identity.registrations.synced.wait()
        await identity.gatings.synced.wait()
        try:
            stored = await self._ensure_certificate()
            has_classes = bool(self._state.models.devices.inventory.classes)
            if (self._state.queues or self._is_agent or has_classes) and not self._own_user:
                self._own_user = await self._ask_own_user()
            limits = [
                each
                for ns in self._state.limits.by_namespace
                for each in self._state.limits.of(ns)
                if each.applies and not self._state.paused
            ]
            queues, authorities = (
                set(filter(self._state.is_gating, self._state.queues) if self._own_user else ()),
                self._authorities(stored),
            )
            covered: set[object] = {*map(self._mode, queues), *(limit.reach for limit in limits)}
            validating, mutating = self._entries(limits, queues)
            # Replicas learn the token from the validating configuration, so that comes first.
            proofs = {
                informer.kind: await self._register(informer, by_route, authorities)
                for informer, by_route in ((identity.registrations, validating), (identity.gatings, mutating))
            }
            for kind, proof in proofs.items():
                if proof and proof != self._proofs.get(kind) and proof != await probe.ask(self._client, kind):
                    return self._failed("it has not loaded the webhook configuration")
        except ConflictError:
            raise
        except KubeError as error:
            return self._failed(str(error))
        self._proofs, self._failing_since = proofs, None
        self._conclude(None, covered)
        waits = [at - time.monotonic() for at in self._retire_at.values()]
        waits += [stored.renewal_in(self._endpoint.host)] * stored.ours
        return max(0.1, min([_LONGEST_SLEEP_SECONDS, *waits]))

    def _entries(self, limits: list[Limit], queues: set[str]) -> tuple[_ByRoute, _ByRoute]:
        """Of the validating configuration, and of the mutating one."""
        state, own_user = self._state, self._own_user
        inventory = state.models.devices.inventory
        limited = {each.subject.meta.namespace for each in limits} | self._stopped
        claiming = (limited, queues) if inventory.classes else (set(), set())
        strict = {
            "review": entries.of_limits(
                limits, has_aliases=not all(map(resources.is_gpu, inventory.extended))
            ),
            "allow": entries.allowances(*claiming, own_user),
            "allocation": entries.allocations(claiming[0] | claiming[1]),
            "guard": entries.guard(queues, own_user, self._term),
            "fence": entries.fence(queues, self._term),
            "job": entries.job_marks(queues, own_user),
            "reserve": entries.past_the_gate({each: state.limited(each) for each in queues}),
            "budget": entries.spent(self._stopped),
            "gate": entries.gate(queues),
            "suspend": entries.suspend(queues, queues & state.suspending, own_user),
        }
        strict["review"] += entries.raised_allowances("raised-allowance", claiming[0])
        strict["reserve"] += entries.raised_allowances("growing-allowance", claiming[1])
        found = {route: entries.with_lenience(each, state.lenient) for route, each in strict.items()}
        found["size"] = entries.too_large(chain(*found.values()))
        recorded = state.with_users - state.queues.keys() if not state.paused else set()
        stamps = [*entries.stamp(queues, queues & state.with_users), *entries.stamp_only(recorded)]
        found["stamp"] = entries.with_lenience(stamps, state.lenient)
        if self._is_agent and not state.paused:
            found["fleet"] = entries.fleet(own_user)
        return found, {route: found.pop(route) for route in ("gate", "suspend", "stamp", "allow")}

    def _failed(self, why: str) -> float:
        now = time.monotonic()
        self._failing_since = since = self._failing_since or now
        if now - since < _PATIENCE_SECONDS:
            return min(0.02 + (now - since) / 2, 0.5)
        why = without_token(why)
        cure = "Pods that it covers may be refused meanwhile; check that it can reach the controller."
        self._conclude(
            Problem("WebhookNotWorking", f"The API server cannot use our webhook: {why}. {cure}"), set()
        )
        return 2

    def _conclude(self, problem: Problem | None, proven: set[object]) -> None:
        if problem is not None and problem != self._problem:
            log.warning("the webhook is not working", extra={"error": problem.message})
        if (problem, proven) != (self._problem, self._proven):
            self._problem, self._proven = problem, proven
            for hear in self.on_verdict:
                hear()

    async def _ensure_certificate(self) -> certificates.Stored:
        stored, host = self._identity.stored, self._endpoint.host
        if stored is None or (stored.ours and stored.renewal_in(host) <= 0):
            secret = certificates.issue(host, stored)
            written = await (self._client.replace(secret) if stored else self._client.create(secret))
            self._identity.secrets.learn(written)
            log.info("issued a certificate", extra={"host": host})
            return certificates.read(msgspec.convert(written, certificates.SecretWire))
        if stored.pair is None:
            cure = "put a certificate and its key in tls.crt and tls.key, or delete it to have one issued"
            raise _BlockedError(f"Secret {SYSTEM_NAMESPACE}/{SECRET_NAME} is not usable; {cure}")
        return stored

    def _authorities(self, stored: certificates.Stored) -> bytes:
        """The present ones, and for a while the earlier ones, which a replica may still serve under."""
        now, live, current = time.monotonic(), self._identity.registration, pki.split(stored.authorities)
        earlier = [each for each in (live.authorities if live and live.ours else ()) if each not in current]
        del earlier[_MOST_OLD_AUTHORITIES:]  # the newest come first
        retire_at = {each: self._retire_at.get(each, now + _OLD_AUTHORITY_SECONDS) for each in earlier}
        self._retire_at = {each: at for each, at in retire_at.items() if at > now}
        return b"".join([*current, *self._retire_at])

    async def _ask_own_user(self) -> str:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        answer = await self._client.request(
            "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review
        )
        return str(msgspec.json.decode(answer)["status"]["userInfo"]["username"])

    async def _register(
        self, informer: Informer[Registration], by_route: _ByRoute, authorities: bytes
    ) -> str:
        """Make a configuration have these entries. Return what a probe of it would answer."""
        kind, live, revision = (
            informer.kind,
            informer.records.get(("", webhooks.NAME)),
            self._state.limits.revision,
        )
        wanted = []
        for route, found in by_route.items():
            path = f"/{route}/{revision if route == 'review' else 0}/{self._token}"
            wanted += [
                each | {"clientConfig": self._endpoint.client_config(path, authorities)} for each in found
            ]
        proof = hashlib.sha256(msgspec.json.encode(wanted)).hexdigest()[:16] if wanted else ""
        if wanted:
            config = self._endpoint.client_config(f"/probe/{proof}/{self._token}", authorities)
            wanted.append(entries.probe(kind) | {"clientConfig": config})
        if webhooks.is_current(live.entries if live else [], wanted):
            return proof
        if live is not None and not live.ours:
            if not wanted:
                return proof
            raise _BlockedError(f"{kind.kind} {webhooks.NAME} exists and is not ours; delete or rename it")
        self._proofs.pop(kind, None)
        if live is None:
            # RBAC can narrow the right to create to one name only for an apply.
            manifest = kind.new(webhooks.NAME, metadata={"labels": MANAGED_BY_US}, webhooks=wanted)
            written = await self._client.apply(manifest)
        else:
            patch = {"metadata": {"resourceVersion": live.version}, "webhooks": wanted}
            written = await self._client.patch(kind, webhooks.NAME, "", patch)
        informer.learn(written)
        log.info("registered the webhook", extra={"entries": [entry["name"] for entry in wanted]})
        return proof
