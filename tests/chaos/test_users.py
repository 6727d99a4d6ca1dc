"""The check of users' limits."""

import pytest

from chaos.observer.users import UserLimits
from tests.chaos.streams import USERS, Stream, evicted, of, pod, thing


@pytest.mark.parametrize("user", ["ana", "bob"])
def test_a_user_that_passes_their_limit_is_caught(user):
    stream = Stream(UserLimits)
    stream.tenant("a", users=USERS)
    stream.put("pods", pod("done", phase="Succeeded", **of("ana")), pod("other", "b", **of("ana")))
    stream.put("pods", pod("one", **of("ana")), pod("two", gpus=2, **of("bob")))
    stream.put("pods", pod("late", gated=True, **of(user)), evicted("one", **of("ana")))
    assert not stream.violations()
    stream.put("pods", pod("late", **of(user)))
    assert stream.checks() == ["users' limits"]


def test_a_namespace_that_is_being_deleted_holds_no_user_to_a_limit():
    stream = Stream(UserLimits)
    stream.tenant("a", users=USERS)
    stream.put("namespaces", thing("a", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}))
    stream.pods("a", 2, **of("ana"))
    assert not stream.violations()
