"""Add what a pod claims to its requests.

A bound pod is charged what is allocated. Until then it is charged its allowance; or, with none yet, the most
that it could get.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from fleetshare.cluster.cache.consumers import Consumer, shared
from fleetshare.cluster.devices.claimed import Claimed, Use
from fleetshare.cluster.devices.claims import IMPLIED, Allocation, Ask, Claim, Spec
from fleetshare.cluster.devices.demand import Demand, Demands
from fleetshare.cluster.devices.inventory import STOCK, Inventory, claims_only
from fleetshare.cluster.devices.overlap import Counted, charge_of
from fleetshare.cluster.devices.sharing import Standing, Users
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.reservations import growth
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import NODE_NAME, Constraints
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Key

_UNJUDGED = "We cannot judge a selector of its claims, so kube-scheduler decides which devices it can have."
_CLAIMS_ONLY = "It cannot use the nodes whose devices only a ResourceClaim gets."
_MIXED = "Its claims can be met only by two models at once, and a queue gives a pod one; select a model."
_UNMET = "No node has the devices that its claims ask for; check their counts, classes and selectors."


class Devices:
    def __init__(self, admits: Callable[[Constraints, str], bool]) -> None:
        """`admits` says whether a pod could land on a node."""
        self.inventory, self.users = Inventory(), Users()
        self.demands = Demands(self.inventory, admits)
        self.claims: dict[Key, Claim] = {}
        self.templates: dict[Key, Spec] = {}
        self._allocations: dict[Key, Allocation] = {}
        """Each stays while a bound pod uses it, since a pod's end can be heard after its claim's."""

    def put_claim(self, key: Key, claim: Claim | None) -> list[Key]:
        """Return the pods that must be charged anew, as the next two do."""
        self.claims.pop(key, None)
        self.claims |= {key: claim} if claim else {}
        self._note_allocation(key)
        return list(self.users.of_claims.get(key, ()))

    def put_template(self, key: Key, spec: Spec | None) -> list[Key]:
        self.templates.pop(key, None)
        self.templates |= {key: spec} if spec else {}
        return list(self.users.of_templates.get(key, ()))

    def track(self, key: Key, old: Consumer | None, new: Consumer | None) -> list[Key]:
        if not ((old and old.claimed) or (new and new.claimed)):
            return []
        for claim in (changed := self.users.track(key, old, new)):
            self._note_allocation(claim)
        return [pod for claim in changed for pod in self.users.of_claims.get(claim, ()) if pod != key]

    def counted(self, allocation: Allocation) -> list[Counted]:
        found = (self.inventory.find(*each) or self.inventory.guess(each[0]) for each in allocation)
        return [each for each in found if each.resource]

    def node_of(self, allocation: Allocation) -> str:
        return next((node for each in allocation for node in self.inventory.nodes_of.get(each[:2], ())), "")

    def charged(self, pod: Consumer) -> Consumer:
        inventory, before = self.inventory, pod.claimed
        if before is None and not (inventory.claims_only or inventory.classes):
            return pod
        uses, allowance, own = before[:3] if before else ((), None, None)
        requests, limits = own or (pod.requests, pod.limits)
        among = tuple(
            Requirement(claims_only(name), "DoesNotExist")
            for name in inventory.claims_only
            if requests.get(name)
        )
        aliases = self._aliases(requests)
        if not (aliases or (uses and (allowance or inventory.is_in_use))):
            found = Claimed(uses, allowance, among=among) if uses else _plain(among)
            return pod if found == before else replace(pod, requests=requests, limits=limits, claimed=found)
        own = shared(resources.without_models(requests)), shared(resources.without_models(limits))
        found, more = self._claimed(pod, Claimed(uses, allowance, own, among=among), aliases)
        requests, limits = (
            shared(resources.total({name: n for name, n in side.items() if name not in aliases}, more))
            for side in own
        )
        return replace(pod, requests=requests, limits=limits, claimed=found)

    def _aliases(self, requests: Amounts) -> dict[str, Spec]:
        """Its plain requests that a class serves with devices that count under another name."""
        inventory, found = self.inventory, {}
        for name, amount in requests.items():
            if name.startswith(IMPLIED):
                served_by = name.removeprefix(IMPLIED)
            elif not (served_by := inventory.extended.get(name, "")) or inventory.offers(name):
                continue
            if amount and served_by in inventory.classes and inventory.resource_of_class(served_by) != name:
                found[name] = Spec(((Ask(served_by, (), amount // MILLI or 1),),))
        return found

    def _claimed(self, pod: Consumer, made: Claimed, specs: dict[str, Spec]) -> tuple[Claimed, Amounts]:
        """And what that adds to its requests."""
        allowed, specs = made.allowance.claims if made.allowance else {}, dict(specs)
        costs, payers, held = dict[str, Amounts](), dict[str, Amounts | None](), list[Counted]()
        for use in {each.claim or (each.name,): each for each in made.uses}.values():
            key, other = (use.namespace, use.claim), self.users.other(pod, use)
            node = pod.node or (other.node if other else "")
            if other:
                is_settled = other.is_gated or (node and key in self._allocations)
                payers[use.name], made = (
                    None if is_settled else other.allowed,
                    self._joining(made, use, other),
                )
            if other and other.is_gated:
                made, costs[use.name] = made._replace(follows=other.name), {}
            elif node and (allocation := self._allocations.get(key)) is not None:
                devices = self.counted(allocation)
                is_known = all(each.look.description for each in devices) and (devices or not allocation)
                cost = charge_of(devices)
                costs[use.name] = cost if is_known else allowed.get(use.name, cost)
                held += devices if is_known and not other else ()
                if cost and not pod.node:
                    made = made._replace(among=(*made.among, Requirement(NODE_NAME, "In", (node,))))
            elif isinstance(spec := self._spec(use), Spec):
                specs[use.name] = spec
            else:
                made = made._replace(obstacle=made.obstacle or spec)
                costs[use.name] = allowed.get(use.name, {})
        if specs:
            demand = self.demands.of(tuple(specs.values()), pod)
            costs |= {name: allowed.get(name, each) for name, each in zip(specs, demand.amounts, strict=True)}
            is_alone = len(specs) == len(costs) and not any(
                each.claim and not each.template for each in made.uses
            )
            made = made if pod.node else _placed(made, demand, is_alone=is_alone)
        # A claim that has been replaced by a larger one is not paid for by those admitted before.
        spared = {name for name, most in payers.items() if most is None or not growth(most, costs[name])}
        paid = {name: each for name, each in costs.items() if each and name not in spared}
        made = made._replace(
            paid=tuple(paid),
            to_allow=None if made.allowance else {each.name: costs.get(each.name, {}) for each in made.uses},
            products=_products(held),
        )
        return made, resources.total(*paid.values())

    def _joining(self, made: Claimed, use: Use, payer: Standing) -> Claimed:
        if payer.uid in self.users.evicting:
            made = made._replace(obstacle=f"the pods of its claim {use.claim} are being evicted")
        lent = use.claim if payer.is_reclaimable else made.lent
        return made._replace(lent=lent, inherited=made.inherited | payer.models)

    def _spec(self, use: Use) -> Spec | str:
        """Or what is missing."""
        claim = self.claims.get((use.namespace, use.claim))
        spec = claim.spec if claim else self.templates.get((use.namespace, use.template))
        if spec is None:
            what = f"ResourceClaimTemplate {use.template}" if use.template else f"ResourceClaim {use.claim}"
            return f"its {what} does not exist"
        names = (ask.device_class for request in spec.requests for ask in request)
        absent = next((each for each in names if each not in self.inventory.classes), None)
        return spec if absent is None else f"the DeviceClass {absent} of its claim {use.name} does not exist"

    def _note_allocation(self, key: Key) -> None:
        claim, first = self.claims.get(key), self.users.first.get(key)
        if claim and claim.allocation is not None:
            self._allocations[key] = claim.allocation
        elif not (first and first.node):
            self._allocations.pop(key, None)


def _placed(made: Claimed, demand: Demand, *, is_alone: bool) -> Claimed:
    """With an allowance its models must not depend on claims that a replica may have yet to hear of."""
    remark = _UNMET if demand.stocks == () else _MIXED if demand.is_mixed else _UNJUDGED * demand.is_unjudged
    made = made._replace(is_foreseen=demand.is_foreseen and is_alone, remark=remark)
    if demand.stocks is None:
        return made
    if made.allowance:
        return made._replace(among=(*made.among, Requirement(STOCK, "Exists")))
    among = *made.among, Requirement(STOCK, "In", demand.stocks)
    return made._replace(among=among, must_narrow=demand.leaves_out, ruled_out=demand.ruled_out)


def _products(devices: Iterable[Counted]) -> tuple[tuple[str, str, int], ...]:
    return tuple((each.resource, each.look.product, each.charge) for each in devices)


@lru_cache(maxsize=256)
def _plain(among: tuple[Requirement, ...]) -> Claimed | None:
    return Claimed(among=among, is_foreseen=True, remark=_CLAIMS_ONLY) if among else None
