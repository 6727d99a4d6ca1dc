"""Keep the garbage collector's pauses short, since every review waits for them.

A pass over all that a large cluster takes lasts most of a second, and finds next to nothing: what is cached
has few cycles. So what survives one full pass is left out of the next, until memory has grown.
"""

import asyncio
import gc
import sys

_LOOK_SECONDS, _GROWTH, _LET_GO_SECONDS = 120, 1.1, 0.5
_PASSES_TO_A_FULL_ONE = 3  # so that it has some 30,000 objects, and takes 20 ms


async def run() -> None:
    usual = gc.get_threshold()
    gc.set_threshold(*usual[:2], _PASSES_TO_A_FULL_ONE)
    gc.callbacks.append(_set_survivors_aside)
    try:
        await asyncio.sleep(_LOOK_SECONDS)  # for the caches to fill
        blocks = sys.getallocatedblocks()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if sys.getallocatedblocks() > _GROWTH * blocks:
                sweep()
                blocks = sys.getallocatedblocks()
            blocks = min(blocks, sys.getallocatedblocks())
    finally:
        gc.set_threshold(*usual)
        gc.callbacks.remove(_set_survivors_aside)
        gc.unfreeze()


def sweep_soon() -> None:
    """For when much is about to be let go."""
    asyncio.get_running_loop().call_later(_LET_GO_SECONDS, sweep)


def sweep() -> None:
    gc.unfreeze()
    gc.collect()


def _set_survivors_aside(phase: str, info: dict[str, int]) -> None:
    if phase == "stop" and info["generation"] == 2:
        gc.freeze()
