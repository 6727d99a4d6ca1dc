"""What the listings may cost."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from fleetshare.cluster.queueing import listings, publisher
from fleetshare.engine.scheduler.view import Listed
from fleetshare.kube.errors import UnreachableError


@pytest.mark.parametrize("error", [None, UnreachableError("no answer")])
async def test_it_rests_after_each_write_whether_or_not_that_succeeds(monkeypatch, error):
    names, allocator = ["a", "b", "c"], SimpleNamespace(meta=SimpleNamespace(name="share", uid="1"))
    state = SimpleNamespace(queues=names, allocators=dict.fromkeys(names, (allocator,)))
    client, rests = SimpleNamespace(apply=AsyncMock(side_effect=error)), AsyncMock()
    made = publisher.Publisher(client, state, SimpleNamespace(lock=asyncio.Lock()))
    monkeypatch.setattr(made, "_look", AsyncMock(return_value=([Listed(None, "", "Waiting", 0)], None, None)))
    monkeypatch.setattr(made._stored, "learn", lambda _: None)
    monkeypatch.setattr(listings, "written", lambda *_: listings.ListingSpec(digest="new", data=""))
    monkeypatch.setattr(publisher, "_GAP_SECONDS", 600)
    monkeypatch.setattr(asyncio, "sleep", rests)
    await made._publish_some(names)
    assert client.apply.await_count == 3
    assert [each.args[0] >= 0.05 for each in rests.await_args_list] == [True] * 3
