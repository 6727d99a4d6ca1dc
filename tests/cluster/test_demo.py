"""The demo, as a user runs it."""

import asyncio
import os
import shlex
import signal
import sys

import aiohttp
import pytest

from tests.helpers import eventually, fleetshare, run


@pytest.fixture
async def start_demo(program_folder, tmp_path):
    started = []

    async def start(*flags):
        command = (sys.executable, "-m", "fleetshare", "demo", *flags)
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        started.append(
            await asyncio.create_subprocess_exec(*command, stdout=-1, env=environment, start_new_session=True)
        )
        return started[-1]

    yield start
    for demo in started:
        if demo.returncode is None:
            demo.terminate()
            await demo.wait()


async def read_until(demo, words):
    async for line in demo.stdout:
        if words in line.decode():
            return line.decode()
    raise AssertionError(f"the demo ended before {words!r}")


async def processes_in(folder):
    """Each of the sandbox's programs names a file in its folder."""
    return [
        line for line in (await run("ps", "-Aww", "-o", "args")).stdout.splitlines() if str(folder) in line
    ]


async def test_the_fleet_plays_on_three_control_planes(start_demo, tmp_path):
    demo = await start_demo("--fleet")
    await read_until(demo, "3. Team b starts")
    shown = [(await read_until(demo, "nvidia.com/gpu  ")).split()[1:] for _ in "ab"]
    assert shown == [["8/8", "+32", "0/0", "+20", "8/8", "+12"], ["8/8", "+12", "8/8", "+12", "-"]]
    for words in ("The hub is stopped", "Still with no hub", "The hub is back", "4/4"):
        await read_until(demo, words)
    await demo.communicate()
    assert (demo.returncode, await processes_in(tmp_path), list(tmp_path.iterdir())) == (0, [], [])


async def test_it_plays_its_scenes_and_with_keep_serves_until_ctrl_c(start_demo, program_folder, tmp_path):
    demo = await start_demo("--keep")
    for words in (
        "nodes are simulated",
        "Shares are set",
        "is refused: ",
        "A node is added",
        "model-3 runs on",
        "32 are refused: admission webhook",
        "8 are admitted",
        "A pod that waits is told why: All",
        "Evicted for research",
        "And lent again",
        "Two models",
        "waits for H100s",
        "They are packed: 6 on rack-",
        "They have the other to themselves: 8 on rack-",
    ):
        await read_until(demo, words)
    url = (await read_until(demo, "The dashboard is at")).split()[-1]
    async with aiohttp.request("GET", f"{url}api/parts") as response:
        assert "Evicted for research" in await response.text()
    kubeconfig = shlex.split(await read_until(demo, "export KUBECONFIG="))[1].partition("=")[2]
    assert (
        "InForce"
        in (
            await run(program_folder / "kubectl", "--kubeconfig", kubeconfig, "get", "quotaallocators", "-A")
        ).stdout
    )
    assert len(await processes_in(tmp_path)) == 5
    os.killpg(demo.pid, signal.SIGINT)
    await demo.communicate()
    assert (demo.returncode, await processes_in(tmp_path), list(tmp_path.iterdir())) == (0, [], [])


async def test_ctrl_c_during_start_up_leaves_nothing(start_demo, tmp_path):
    demo = await start_demo()
    await eventually(lambda: processes_in(tmp_path))
    os.killpg(demo.pid, signal.SIGINT)
    await demo.communicate()
    assert (demo.returncode, await processes_in(tmp_path), list(tmp_path.iterdir())) == (0, [], [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends children with their parent")
async def test_even_a_killed_demo_leaves_no_process(start_demo, tmp_path):
    demo = await start_demo()
    await read_until(demo, "Shares are set")
    demo.kill()
    await eventually(lambda: processes_in(tmp_path), [])


async def test_programs_on_disk_can_be_named(program_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").symlink_to(program_folder / "etcd")
    assert "lacks kube-apiserver, " in (await fleetshare("demo", status=1)).stderr
    for program in program_folder.glob("kube*"):
        (tmp_path / program.name).symlink_to(program)
    assert (await run(sys.executable, "-m", "fleetshare.sandbox")).stdout.strip() == str(tmp_path)
