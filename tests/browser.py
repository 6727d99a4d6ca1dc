"""The dashboard as a process, and headless Chromium to look at it."""

import asyncio
import os
import re
import shutil
import sys
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from tests.helpers import ROOT

_NAMED = os.environ.get("CHROMIUM")
CHROMIUM = (
    shutil.which(_NAMED) or _NAMED if _NAMED else shutil.which("chromium") or shutil.which("chromium-browser")
)
needs_chromium = pytest.mark.skipif(
    not CHROMIUM, reason="no chromium, so the dashboard's browser tests are left out"
)
_OFFLINE = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=30_000)


@asynccontextmanager
async def dashboard(kubeconfig, *flags):
    """Yield its URL."""
    command = sys.executable, "-m", "fleetshare", "dashboard", f"--kubeconfig={kubeconfig}"
    process = await asyncio.create_subprocess_exec(
        *command, "--listen=127.0.0.1:0", *flags, stdout=-1, stderr=-1
    )
    try:
        line = (await process.stdout.readline()).decode()
        assert line, await process.stderr.read()
        yield re.search(r"http://\S+", line)[0]
    finally:
        if process.returncode is None:
            process.terminate()
        assert b"raceback" not in (errors := (await process.communicate())[1]), errors.decode()


@asynccontextmanager
async def page_at(url):
    """Fails if the page logs an error, or asks any other server for anything."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
        page, trouble = await browser.new_page(viewport={"width": 1320, "height": 1010}), []
        page.on("pageerror", trouble.append)
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("request", lambda request: request.url.startswith(url) or trouble.append(request.url))
        await page.goto(url)
        yield page
        assert trouble == []
        await browser.close()


def rows(page, table):
    return page.locator(f"#{table} tbody tr")


async def shows(page, table, *lines):
    """Wait for exactly these rows, each with cells that begin like these words."""
    patterns = [re.compile(r"^\s*" + r"\s+".join(map(re.escape, each.split())) + r"(\s|$)") for each in lines]
    await expect(rows(page, table)).to_have_text(patterns, use_inner_text=True)


async def has_tiles(page, card, **figures):
    for title, figure in figures.items():
        tile = page.locator(f"#{card} .tiles > div", has=page.locator("dt", has_text=title.replace("_", " ")))
        await expect(tile.locator("dd").first).to_have_text(str(figure))


async def follow(page, name, within="main"):
    await page.locator(within).get_by_role("link", name=name, exact=True).first.click()


async def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        await page.screenshot(path=ROOT / folder / f"{name}.png")
