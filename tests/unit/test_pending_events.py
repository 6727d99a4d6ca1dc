"""When a waiting pod is told why."""

from types import SimpleNamespace

from fleetshare.cluster.queueing.events import PendingEvents
from fleetshare.engine.scheduler.model import Pod, Reason

START, POD = 1_700_000_000, Pod("u", "a", "p", {}, gated=True)


def told(code_at, seconds):
    events, found = PendingEvents(), []
    events.watch(POD, START)
    for second in range(seconds):
        view = SimpleNamespace(next_of=lambda *_: POD, why=lambda _, at=second: Reason(code_at(at), ""))
        if second and code_at(second) != code_at(second - 1):
            events.changed_at = START + second
        found += [reason.code for _, reason, _ in events.take(view, START + second, 0)]
    return found


def test_a_reason_that_comes_back_is_the_latest_again():
    assert told(lambda at: "ReclaimBlocked" if 5 <= at < 10 else "NoRoom", 60) == [
        "NoRoom",
        "ReclaimBlocked",
        "NoRoom",
    ]


def test_reasons_that_take_turns_are_told_ever_less_often():
    assert 4 < len(told(lambda at: "ab"[at // 7 % 2], 86_400)) < 100
