"""Which pods use each claim and template. Of those that share a claim, one is charged for it."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.devices.claimed import Claimed, Use
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Key

_BOUND, _ADMITTED, _GATED, _UNPAID = range(4)


class Standing(NamedTuple):
    """The least is charged."""

    stage: int
    is_held_up: bool
    is_reclaimable: bool
    created: float
    uid: str
    name: str
    node: str
    allowed: Amounts | None
    models: frozenset[str]
    """These two are of its allowance."""

    @property
    def is_gated(self) -> bool:
        return self.stage == _GATED


class Users:
    def __init__(self) -> None:
        self.of_claims: dict[Key, dict[Key, Standing]] = {}
        self.of_templates: dict[Key, dict[Key, None]] = {}
        """Only unbound pods."""
        self.first: dict[Key, Standing] = {}
        """By claim."""
        self.evicting: set[str] = set()
        """The UIDs of pods whose claim is being taken back."""

    def track(self, key: Key, old: Consumer | None, new: Consumer | None) -> list[Key]:
        """Return the claims for which another pod is charged now, or the same in another way."""
        claims = set[Key]()
        if old and (new is None or new.uid != old.uid):
            self.evicting.discard(old.uid)
        for use in old.claimed.uses if old and old.claimed else ():
            self.of_claims.get(claim := (use.namespace, use.claim), {}).pop(key, None)
            (pods := self.of_templates.get(template := (use.namespace, use.template), {})).pop(key, None)
            if not pods:
                self.of_templates.pop(template, None)
            claims.add(claim)
        for use in new.claimed.uses if new and new.claimed else ():
            assert new is not None
            if use.claim:
                self.of_claims.setdefault(claim := (use.namespace, use.claim), {})[key] = _of(
                    new, use, key[1]
                )
                claims.add(claim)
            if use.template and not new.node:
                self.of_templates.setdefault((use.namespace, use.template), {})[key] = None
        return [each for each in claims if self._elect(each)]

    def other(self, pod: Consumer, use: Use) -> Standing | None:
        """The pod that is charged in its place. It may be one that a write has yet to bring about."""
        first = self.first.get((use.namespace, use.claim))
        return first if first and first.uid != pod.uid and first.stage <= _of(pod, use, "").stage else None

    def beside(self, pod: Consumer) -> Iterator[Standing]:
        """The bound pods that would keep a claim that this one is charged for."""
        found = pod.claimed or Claimed()
        for use in found.uses:
            if use.name in found.paid and pod.node:
                users = self.of_claims.get((use.namespace, use.claim), {}).values()
                yield from (each for each in users if each.node and each.uid != pod.uid)

    def _elect(self, claim: Key) -> bool:
        before = self.first.pop(claim, None)
        if users := self.of_claims.get(claim):
            self.first[claim] = min(users.values())
        else:
            self.of_claims.pop(claim, None)
        return before != self.first.get(claim)


def _of(pod: Consumer, use: Use, name: str) -> Standing:
    traits, allowed = pod.traits, pod.claimed.allowance if pod.claimed else None
    is_unpaid = bool(allowed and not allowed.claims.get(use.name))
    return Standing(
        _BOUND if pod.node else _GATED if pod.gated else _UNPAID if is_unpaid else _ADMITTED,
        bool(pod.charged_until or traits.expected or traits.other_gates),
        bool(traits.terms and not traits.terms.not_reclaimable),
        pod.created,
        pod.uid,
        name,
        pod.node,
        allowed.claims.get(use.name, {}) if allowed else None,
        allowed.models if allowed else frozenset(),
    )
