"""The observer's own reckoning of what each tenant is due."""

from chaos.observer import shares
from tests.chaos.streams import Stream, job, reservation
from tests.helpers import GPU


def test_what_a_tenant_is_due_follows_weights_demand_quotas_and_slices():
    stream = Stream()
    stream.pods("b", 1)
    assert shares.due(stream.view) == {"a": 7, "b": 8}
    stream.pods("a", 9, gated=True)
    stream.pods("b", 9, gated=True)
    stream.tenant("a", weight=3)
    assert shares.due(stream.view) == {"a": 6, "b": 2}
    stream.tenant("q", enforcement="Quota", limit={GPU: 4})
    assert shares.due(stream.view) == {"a": 3, "b": 1}
    stream.tenant("a", fleet={"slice": {GPU: 1}})
    assert shares.due(stream.view) == {"a": 1, "b": 2}


def test_what_is_promised_to_others_is_not_due_and_nor_is_what_their_jobs_will_want():
    stream = Stream()
    stream.tenant("b", weight=0, guarantee={GPU: 2})
    assert shares.due(stream.view)["a"] == 8
    stream.pods("b", 5, gated=True)
    assert shares.due(stream.view) == {"a": 6, "b": 2}
    stream.put("capacityreservations", reservation("b", 2))
    assert shares.due(stream.view)["a"] == 4
    stream = Stream()
    stream.put("jobs", job("j", 3, suspend=True))
    assert shares.due(stream.view)["b"] == 5
