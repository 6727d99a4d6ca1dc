"""Each user's alike requests stand in a line, and only the first of a line is in its class.

So a change in what a user has costs one filing for each of their lines, however many jobs and users wait.
A line that its user's limit bars is in no class, and costs nothing until that user's pods change.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import NO_SURGE
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store, sort_in
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.scheduler.workloads import ClassKey, Order, Request, by_user

OWN_ORDER, _AGE = attrgetter("own_order"), attrgetter("created", "serial")


@dataclass(slots=True, eq=False)
class Line:
    user: User
    key: ClassKey
    amounts: Amounts
    """Of one request, without the models that it has a choice of."""
    requests: list[Request] = field(default_factory=list)
    """By `own_order`."""
    repeats: int = 0
    filed: Request | None = None
    """The first as it is in its class, with its place among the requests of other users."""
    waits_for: Record | None = None
    """A pod of the job for which room is gathered under the user's limit."""

    @property
    def counts(self) -> bool:
        """As demand."""
        if self.filed is None:
            return not _past(self.amounts, self.user.rules.limit)
        return not self.key.ungated and bool(self.user.queue.classes[self.filed.key].feasible)

    @property
    def limited_key(self) -> ClassKey:
        """With which the user's limit is among those of its class."""
        return self.key._replace(users=by_user(self.requests[0].pods))


def join(store: Store, queue: Queue, request: Request) -> bool:
    """Return False if its user has no lines."""
    lead, users = request.pods[0].alike, queue.users
    if (user := users.get(lead.user) if users.rules else users.by_name.get(lead.user)) is None:
        return False
    if (line := user.lines.get(request.key)) is None:
        amounts = resources.total(*(each.requests for each in request.pods))
        line = user.lines[request.key] = Line(user, request.key, amounts)
    order, request.key, request.line = request.order, line.key, line
    request.own_order = (*order[:2], -lead.bump.at, *order[2:])
    _count(store, line, request, 1)
    return True


def leave(store: Store, request: Request) -> bool:
    """Return False if it is in no line."""
    if request.line is not None:
        _count(store, request.line, request, -1)
    return request.line is not None


def firsts(store: Store, user: User) -> tuple[list[Request], list[Request]]:
    """After a change of this user's: the requests to take out of their classes, and those to put in."""
    if user.counted != user.level_for or user.is_remeasured:
        _level(store, user)
    old, new, lines = list[Request](), list[Request](), list[Line]()
    for line in list(user.lines.values()):
        if line.requests:
            lines.append(line)
        else:
            old += filter(None, [user.lines.pop(line.key).filed])
    if len(lines) > 1:
        lines.sort(key=lambda each: each.requests[0].own_order)
    if not lines:
        user.owed_since = None
    heads = [each.requests[0] for each in lines]
    orders = (_among_users(each, user) for each in heads) if user.queue.users.rules else held_back(heads)
    for line, head, order, (key, repeats) in zip(lines, heads, orders, _under_limit(user, lines)):
        was = line.filed
        if was and was.pods is head.pods and (was.order, was.repeats, was.key) == (order, repeats, key):
            continue
        line.filed = Request(head.pods, key, order, head.since, repeats, line) if key else None
        old += filter(None, [was])
        new += filter(None, [line.filed])
    return old, new


def held_back(requests: Iterable[Request]) -> Iterator[Order]:
    """The places of one user's requests, given in that user's order, in a tenant that has no `users`.

    A bumped job keeps its place, as it may pass no other user's, and those before it come just after.
    """
    last: Order = ()
    for each in requests:
        yield (order := each.order if each.order > last else (*last, *each.order))
        if each.pods[0].alike.bump.at:
            last = order


def _level(store: Store, user: User) -> None:
    """One who is new and has nothing has waited since their oldest pod came."""
    weight, turn = (
        user.rules.weight,
        user.level[-1] if user.counted == user.level_for else next(store.serials),
    )
    user.level_for, user.is_remeasured = dict(user.counted), False
    if not (user.level or user.counted):
        turn = min((x.pods[0].serial for line in user.lines.values() for x in line.requests), default=turn)
    used = store.tree.measure.dominant(user.counted) / ((weight or 1) * user.factor)
    user.level = not weight, used, -user.factor, turn


def _among_users(request: Request, user: User) -> Order:
    return *request.own_order[:2], *user.level, *request.own_order[2:]


def _under_limit(user: User, lines: list[Line]) -> Iterator[tuple[ClassKey | None, int]]:
    """For each line: the class that it goes in, if any, and how many of its requests count as demand."""
    if not (limit := user.rules.limit):
        for line in lines:
            line.waits_for = None
            yield line.key, line.repeats
        return
    taken = user.taken
    room = {name: most - taken.get(name, 0) for name, most in limit.items()}
    short = (each for each in lines if _past(each.amounts, room) and not _past(each.amounts, limit))
    gathering = [
        each for each in short if each.requests[0].pods[0].alike.bump.at or each.key.role == "worker"
    ]
    overtaken = lines[0] if len(lines) > 1 and _is_overtaken(lines[0], room) else None
    for line in lines:
        firsts = [*gathering, overtaken] if overtaken else gathering
        ahead = (x.requests[0].pods[0] for x in firsts if _holds_back(x, line, room, x is overtaken))
        line.waits_for = next(ahead, None)
        if line.key.ungated or line.key.users:
            yield line.key, line.repeats
        elif line.waits_for or (_past(line.amounts, room) and not _may_get_past(line)):
            yield None, 0
        elif _past(line.amounts, room) or _past(_on_any_model(line), room):
            yield line.limited_key, line.repeats
        else:
            limited = {name: amount for name, amount in line.amounts.items() if name in room}
            yield line.key, resources.times_in(room, limited, line.repeats)


def _is_overtaken(first: Line, room: Amounts) -> bool:
    """Whether only the later jobs of its user keep it out. A service would never make way."""
    if not (names := _past(first.amounts, room)) or first.key.ungated:
        return False
    age = _AGE(first.requests[0].pods[0])
    later = [each.requests for each in first.user.limited if _AGE(each) > age and each.alike.loses_work]
    return all(first.amounts[r] <= room[r] + sum(each.get(r, 0) for each in later) for r in names)


def _holds_back(first: Line, line: Line, room: Amounts, is_overtaken: bool) -> bool:
    """A bumped or overtaken job goes before its user's others, and workers before the head of another job."""
    if first is line or line.key.completes_gang or line.key.role == "worker":
        return False
    if first.key.role == "worker" and line.key.role == "head":
        return True
    is_later = is_overtaken or first.requests[0].own_order[:3] < line.requests[0].own_order[:3]
    return is_later and not line.amounts.keys().isdisjoint(_past(first.amounts, room))


def _may_get_past(line: Line) -> bool:
    """By a surge, or by preempting its user's pods of lower priority."""
    lead, queue = line.requests[0].pods[0].alike, line.user.queue
    by_priority = queue.rules is not None and queue.rules.job_order == "Priority"
    lowest = min(queue.preemptible.priorities, default=lead.priority)
    return lead.surge != NO_SURGE or (by_priority and lead.priority > lowest)


def _on_any_model(line: Line) -> Amounts:
    models = {name for key, _ in line.key.keys for each in key.flavors for name in each.models}
    return resources.on_models(line.amounts, models) if models else {}


def _past(amounts: Amounts, most: Amounts) -> list[str]:
    return [name for name, bound in most.items() if name in amounts and amounts[name] > bound]


def _count(store: Store, line: Line, request: Request, sign: int) -> None:
    sort_in(line.requests, request, OWN_ORDER, sign)
    line.repeats += sign * request.repeats
    store.stale_users[line.user] = None
