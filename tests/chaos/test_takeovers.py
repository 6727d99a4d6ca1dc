"""The check of how long a takeover takes."""

import pytest

from chaos.observer.findings import Findings
from chaos.observer.takeovers import AFTER, SINCE, Takeovers
from chaos.observer.view import View
from tests.chaos.streams import pod


@pytest.mark.parametrize(
    ("how", "seconds", "is_caught"),
    [
        ("kill", 19, False),
        ("kill", 21, True),
        ("stop", 1.9, False),
        ("stop", 2.1, True),
        ("stop", None, True),
    ],
)
def test_a_takeover_is_timed_by_its_canary(how, seconds, is_caught):
    view, check = View("c1"), Takeovers(findings := Findings())
    notes = {SINCE: "100", AFTER: how}
    check.see("c1", view.apply("pods", "ADDED", pod("canary", gated=True, annotations=notes), 101))
    if seconds:
        check.see("c1", view.apply("pods", "MODIFIED", pod("canary", annotations=notes), 100 + seconds))
    check.finish()
    assert bool(findings.violations) == is_caught
