"""The program of examples/checkpoint.yaml, with files in place of its volumes."""

import asyncio
import sys

import yaml

from fleetshare.cluster import EVICT_AT
from tests.helpers import ROOT, eventually


async def test_it_saves_on_notice_and_carries_on_from_there(tmp_path):
    spec = yaml.safe_load((ROOT / "examples/checkpoint.yaml").read_text())["spec"]["template"]["spec"]
    (item,) = spec["volumes"][1]["downwardAPI"]["items"]
    assert item["fieldRef"]["fieldPath"] == f"metadata.annotations['{EVICT_AT}']"
    saved, notice = tmp_path / "saved/step", tmp_path / "notice" / item["path"]
    for each in (saved, notice):
        each.parent.mkdir()
    saved.write_text("5000")
    notice.write_text("2027-01-05T08:00:00Z")

    async def has_saved_a_later_step():
        return int(saved.read_text()) > 5000

    process = await asyncio.create_subprocess_exec(
        sys.executable, *spec["containers"][0]["command"][1:], cwd=tmp_path
    )
    try:
        await eventually(has_saved_a_later_step)
    finally:
        process.kill()
        await process.wait()
