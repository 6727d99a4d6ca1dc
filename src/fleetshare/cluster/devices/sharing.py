"""Which pods use each claim and template. Of those that share a claim, one is charged for it."""

from typing import NamedTuple

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.devices.claimed import Use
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

    def track(self, key: Key, old: Consumer | None, new: Consumer | None) -> list[Key]:
        """Return the claims for which another pod is charged now, or the same in another way."""
        claims = set[Key]()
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

    def _elect(self, claim: Key) -> bool:
        before = self.first.pop(claim, None)
        if users := self.of_claims.get(claim):
            self.first[claim] = min(users.values())
        else:
            self.of_claims.pop(claim, None)
        return before != self.first.get(claim)


def _of(pod: Consumer, use: Use, name: str) -> Standing:
    traits, allowed = pod.traits, pod.claimed and pod.claimed.allowance
    is_unpaid = bool(allowed and not allowed.claims.get(use.name))
    return Standing(
        _BOUND if pod.node else _GATED if pod.gated else _UNPAID if is_unpaid else _ADMITTED,
        bool(pod.charged_until or traits.expected or traits.other_gates),
        bool(traits.terms and not traits.terms.not_reclaimable),
        pod.created,
        pod.uid,
        name,
        pod.node,
    )
