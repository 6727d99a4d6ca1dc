import asyncio

from fleetshare.kube.errors import UnreachableError
from fleetshare.kube.workqueue import WorkQueue


async def test_a_key_added_while_it_runs_runs_once_more_and_never_beside_itself():
    calls, proceed = asyncio.Queue(), asyncio.Event()

    async def reconcile(key):
        calls.put_nowait(key)
        await proceed.wait()

    queue = WorkQueue("test", reconcile, workers=4)
    running = asyncio.create_task(queue.run())
    queue.add("a")
    assert await calls.get() == "a"
    for key in "aaab":
        queue.add(key)
    assert await calls.get() == "b"
    proceed.set()
    assert await calls.get() == "a"
    queue.add("last")
    assert await calls.get() == "last"
    running.cancel()


async def test_a_failing_key_is_retried_and_holds_up_no_other():
    calls, failures = asyncio.Queue(), [UnreachableError("down"), ZeroDivisionError()]

    async def reconcile(key):
        calls.put_nowait(key)
        if key == "bad" and failures:
            raise failures.pop()

    queue = WorkQueue("test", reconcile)
    running = asyncio.create_task(queue.run())
    queue.add("bad")
    queue.add("good")
    assert [await calls.get() for _ in range(4)] == ["bad", "good", "bad", "bad"]
    running.cancel()


async def test_the_earliest_delay_wins():
    calls = asyncio.Queue()
    queue = WorkQueue("test", calls.put)
    running = asyncio.create_task(queue.run())
    for delay in (3600, 0.01, 3600):
        queue.add("a", delay)
    assert await calls.get() == "a"
    running.cancel()
