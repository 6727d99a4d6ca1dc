"""The hard limits of a cluster, each with a running count of what it covers."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping

import msgspec

from fleetshare.api.definition import Definition
from fleetshare.api.limits import JobQuotaSpec, JobQuotaStatus, LimitSpec
from fleetshare.cluster import PROTECTED_NAMESPACES
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.limits import terms
from fleetshare.cluster.limits.terms import Terms
from fleetshare.engine import quantity, resources
from fleetshare.engine.reservations import Book, Reservation
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Json, version_number

_REMEMBER_DEPARTED_SECONDS = 60


class Tally:
    """The requests and limits of the consumers that some terms cover."""

    def __init__(self, covered_by: Terms, consumers: Iterable[Consumer]) -> None:
        self._terms = covered_by
        self.requests: dict[str, int] = {}
        self.waiting: dict[str, int] = {}
        self._limits: dict[str, int] = {}
        self._terminating: dict[str, Consumer] = {}
        for consumer in consumers:
            self.add(consumer, 1)

    def add(self, consumer: Consumer, sign: int) -> bool:
        """Return whether the consumer is covered."""
        if not self._terms.covers(consumer):
            return False
        if consumer.charged_until is None:
            requests, limits = consumer.charged
            resources.add(self.requests, requests, sign)
            resources.add(self._limits, limits, sign)
            resources.add(self.waiting, consumer.requests, sign * consumer.gated)
        elif sign > 0:
            self._terminating[consumer.uid] = consumer
        else:
            self._terminating.pop(consumer.uid, None)
        return True

    def used(self, keys: Iterable[str], now: float) -> dict[str, int]:
        used = terms.charge(keys, self.requests, self._limits)
        for consumer in self._terminating.values():
            if consumer.is_charged(now):
                resources.add(used, terms.charge(keys, *consumer.charged))
        return used

    def changes_in(self, now: float) -> float | None:
        """Seconds until a pod that is stuck terminating stops being charged."""
        ends = (each.charged_until for each in self._terminating.values() if each.is_charged(now))
        return min((end - now for end in ends if end is not None), default=None)


class Limit:
    """One revision of a GPUQuota, AllocatorQuota or JobQuota, and its latest status."""

    def __init__(
        self, definition: Definition[LimitSpec], subject: Custom[LimitSpec], consumers: Iterable[Consumer]
    ) -> None:
        self.definition, self.terms = definition, Terms.of(subject.spec)
        self.tally = Tally(self.terms, consumers)
        self.first_seen: dict[tuple[str, str], float] = {}
        """By UID and request: when each reservation came into view, on our own monotonic clock."""
        self.queued = False
        """Whether its namespace is a Queue tenant."""
        self._by_text: dict[str, Reservation] = {}
        self.update(subject)

    def update(self, subject: Custom[LimitSpec]) -> None:
        self.subject = subject
        try:
            status = msgspec.convert(subject.status, JobQuotaStatus)
            self._used, self.share = resources.parse(status.used), resources.parse(status.share)
            self._by_text = {x: self._by_text.get(x) or _load(x) for x in status.reservations.values()}
            self._reservations = {uid: self._by_text[text] for uid, text in status.reservations.items()}
        except (
            msgspec.DecodeError,
            quantity.QuantityError,
        ):  # what an older CRD let in is counted afresh
            status, self._used, self.share, self._reservations = JobQuotaStatus(), {}, {}, {}
        counted = status.counted
        self.is_counted = counted is not None and counted.generation == subject.meta.generation
        self.counted_versions = (
            {kind: version_number(v) for kind, v in counted.versions.items()} if counted else {}
        )
        now, keys = time.monotonic(), ((uid, each.request) for uid, each in self._reservations.items())
        self.first_seen = {key: self.first_seen.get(key, now) for key in keys}

    @property
    def label(self) -> str:
        return f"{self.definition.kind} {self.subject.meta.name}"

    @property
    def applies(self) -> bool:
        return not self.subject.faults and self.subject.meta.namespace not in PROTECTED_NAMESPACES

    @property
    def reach(self) -> tuple[object, ...]:
        """Changes whenever the webhook may have to be called for other writes."""
        return self.subject.revision, tuple(sorted(self.share))

    @property
    def wants_share(self) -> bool:
        spec = self.subject.spec
        return isinstance(spec, JobQuotaSpec) and spec.request is not None

    def share_bounds(self, share: Amounts | None = None) -> dict[str, int]:
        """A job's share, by default the stored one, under the keys that hold it."""
        amounts = (self.share if share is None else share) if self.wants_share else {}
        return {key: amount for name, amount in amounts.items() if (key := terms.key_for(name))}

    def enforced_share(self) -> dict[str, int]:
        """In a queue a job's share sets the order of its pods, and refuses none. Nor does that of a model."""
        bounds = ((key, amount) for key, amount in self.share_bounds().items() if not resources.is_model(key))
        return {key: amount for key, amount in bounds if not self.queued or terms.meter(key).of_claims}

    def keys(self, share: Amounts | None = None) -> list[str]:
        return list({**self.terms.hard, **self.share_bounds(share)})

    def charge(self, consumer: Consumer | None, now: float) -> dict[str, int]:
        if consumer is None or not consumer.is_charged(now) or not self.terms.covers(consumer):
            return {}
        return terms.charge(self.keys(), *consumer.charged)

    def stored_book(self) -> Book:
        return Book(self._used, dict(self._reservations))

    def status_for(self, book: Book, versions: Mapping[str, int], share: Amounts | None = None) -> Json:
        """The status fields that store `book`. `versions` is recorded only along with another change."""
        fields: Json = {
            "hard": terms.render(self.terms.hard),
            "used": terms.render(dict.fromkeys(self.keys(share), 0) | dict(book.used)),
            "reservations": {uid: _store(each) for uid, each in book.reservations.items()} or None,
        }
        if not self.is_counted or any(
            self.subject.status.get(name) != value for name, value in fields.items()
        ):
            stored = {kind: str(version) for kind, version in versions.items()}
            fields["counted"] = {"generation": self.subject.meta.generation, "versions": stored}
        return fields


class _Stored(msgspec.Struct, omit_defaults=True):
    """A reservation, as the JSON in `status.reservations`."""

    name: str
    amounts: dict[str, str]
    request: str
    base: dict[str, str] = {}
    after: int = 0


def _load(text: str) -> Reservation:
    each = msgspec.json.decode(text, type=_Stored)
    return Reservation(
        each.name, resources.parse(each.amounts), resources.parse(each.base), each.after, each.request
    )


def _store(each: Reservation) -> str:
    stored = _Stored(each.name, terms.render(each.amounts), each.request, terms.render(each.base), each.after)
    return msgspec.json.encode(stored).decode()


class Limits:
    def __init__(self, consumers_in: Callable[[str], Iterable[Consumer]]) -> None:
        self.by_namespace: dict[str, dict[tuple[str, str], Limit]] = {}
        """Then by kind and name, sorted: every replica writes a namespace's limits in one order."""
        self.departed: OrderedDict[str, float] = OrderedDict()
        """The UIDs of consumers that have just finished or gone."""
        self._consumers_in = consumers_in
        self._digest = 0

    @property
    def revision(self) -> str:
        """Equal on two replicas when they know the same limits, with the same specs."""
        return f"{self._digest:016x}"

    def of(self, namespace: str) -> list[Limit]:
        return list(self.by_namespace.get(namespace, {}).values())

    def put(
        self, definition: Definition[LimitSpec], namespace: str, name: str, subject: Custom[LimitSpec] | None
    ) -> None:
        found, key = self.by_namespace.get(namespace, {}), (definition.kind, name)
        old = found.get(key)
        if old is not None and subject is not None and old.subject.revision == subject.revision:
            old.update(subject)
            return
        for each in filter(None, (found.pop(key).subject if old else None, subject)):
            self._digest ^= int.from_bytes(
                hashlib.blake2b(repr(each.revision).encode(), digest_size=8).digest()
            )
        if subject is not None:
            found[key] = new = Limit(definition, subject, self._consumers_in(namespace))
            if old is not None:
                new.first_seen = {key: old.first_seen.get(key, seen) for key, seen in new.first_seen.items()}
        self.by_namespace[namespace] = dict(sorted(found.items()))
        if not found:
            del self.by_namespace[namespace]

    def put_consumer(self, namespace: str, old: Consumer | None, new: Consumer | None) -> list[Limit]:
        """Return the limits that cover it, or did."""
        if namespace not in self.by_namespace:
            return []
        limits = self.of(namespace)
        if old is not None and (new is None or new.uid != old.uid):
            self.departed[old.uid] = now = time.monotonic()
            while next(iter(self.departed.values())) < now - _REMEMBER_DEPARTED_SECONDS:
                self.departed.popitem(last=False)
        changes = [(each, sign) for each, sign in ((old, -1), (new, 1)) if each is not None]
        return [limit for limit in limits if sum(limit.tally.add(each, sign) for each, sign in changes)]
