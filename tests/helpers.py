import asyncio
from pathlib import Path

from tests import forks

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
GPU = "nvidia.com/gpu"


async def run(*command, stdin=b"", status=0, may_fork=True):
    """Run a program without holding up the loop, and check its exit status, unless that is None."""
    done = await asyncio.to_thread(forks.run, list(map(str, command)), stdin, may_fork)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert status in (done.returncode, None), done.stderr + done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done


async def fleetshare(*arguments, **options):
    """A fork looks at once, so wait first for whatever it is to read of the controller's writing."""
    return await run(*forks.PROGRAM, *arguments, **options)


async def eventually(read, expected=None, seconds=30):
    """Wait until `await read()` equals `expected`, or else is true. Return it."""
    deadline, pause = asyncio.get_running_loop().time() + seconds, 0.03
    while True:
        found = await read()
        if found if expected is None else found == expected:
            return found
        if asyncio.get_running_loop().time() > deadline:
            raise AssertionError(f"after {seconds} s: {found!r}, not {expected!r}")
        await asyncio.sleep(pause := min(pause * 1.2, 0.2))  # long waits would fill a core with asking
