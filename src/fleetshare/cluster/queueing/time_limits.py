"""A job's time limit: the least of its tenant's `maxRuntime`, its annotation and its deadline."""

from fleetshare.cluster.cache import stamps
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import losses
from fleetshare.engine.scheduler.model import Pod


def of_tenant(state: State, namespace: str) -> float:
    """0 for none."""
    return stamps.runtime(state.allocators[namespace][0].spec.max_runtime) if namespace in state.queues else 0


def set_on(made: Pod, found: Consumer, state: State) -> None:
    """But for its deadline, it is fixed at its release."""
    traits, top = found.traits, state.owners.top_of(made.namespace, found)
    if made.of_node or not (found.gated or traits.terms) or losses.is_of_a_service(found, top):
        return
    owners = [each for each in (top, state.owners.batch_job(made.namespace, found)) if each]
    asked = of_tenant(state, made.namespace), traits.max_runtime, *(each.max_runtime for each in owners)
    made.max_runtime = traits.terms.max_runtime if traits.terms else _least(*asked)
    of_job = _least(made.max_runtime, *(each.deadline for each in owners))
    made.limit = _least(of_job, traits.deadline)
    made.job_limit = None if made.limit == of_job else of_job


def _least(*limits: float) -> float:
    return min(filter(None, limits), default=0)
