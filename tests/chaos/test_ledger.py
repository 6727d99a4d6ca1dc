"""The check that the ledger counts each second once."""

import base64
import json
import time
import zlib

import pytest

from chaos.observer.ledger import Ledger
from fleetshare.kube.kinds import timestamp
from tests.chaos.streams import Stream, pod, thing


def metered(*writes, gpus=2):
    """Tenants a and b have had their GPUs for 200 s, and a's pod has just been deleted."""
    stream, zero = Stream(lambda view, findings: Ledger(view.site, findings)), int(time.time()) - 200
    since = {"gpus": gpus, "creationTimestamp": timestamp(zero)}
    stream.put("pods", pod("p", "b", **since))
    stream.put("pods", pod("p", "a", **since), event="DELETED")
    for name, start, until, a, b, *gap in writes:
        part = {"start": zero + start, "until": zero + until, "rows": [[["a"], a - 1, 1], [["b"], b, 0]]}
        part["gaps"] = [[zero + each, zero + 300] for each in gap]
        data = base64.b64encode(zlib.compress(json.dumps(part).encode()))
        stream.put("usagerecords", thing(name, spec={"data": data}))
    return stream


@pytest.mark.parametrize(
    ("then", "checks"),
    [
        (("day", 0, 150, 300, 300), set()),
        (("next", 100, 150, 100, 100), set()),
        (("day", 0, 150, 299, 300), {"ledger"}),
        (("day", 0, 150, 240, 300, 120), set()),
        (("day", 0, 150, 239, 300, 120), {"ledger"}),
        (("day", 0, 150, 300, 290, 120), {"ledger"}),
        (("day", 0, 150, 301, 300), {"time counted twice"}),
        (("day", 0, 150, 240, 310, 120), {"time counted twice"}),
        (("day", 0, 100, 200, 201), {"time counted twice"}),
        (("next", 90, 150, 120, 120), {"time counted twice"}),
    ],
)
def test_a_ledger_has_each_second_once_but_for_its_gaps(then, checks):
    assert set(metered(("day", 0, 100, 200, 200), then).checks()) == checks


@pytest.mark.parametrize(("counted", "is_caught"), [(2800, False), (1, True)])
def test_a_gap_does_not_excuse_any_loss(counted, is_caught):
    stream = metered(("day", 0, 150, counted, 4200, 0), gpus=28)
    assert stream.checks() == ["ledger"] * is_caught


def test_a_ledger_that_stands_still_is_caught():
    assert "has counted nothing since" in metered(("day", 0, 20, 40, 40)).violations()[0]
