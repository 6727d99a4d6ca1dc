"""A real Prometheus, which scrapes a page with the DCGM exporter's names and labels."""

import json
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from fleetshare.kube.network import free_ports
from fleetshare.sandbox.process import Process

_PROMTOOL = os.environ.get("PROMTOOL") or shutil.which("promtool")
PROGRAM = _PROMTOOL and Path(_PROMTOOL).with_name("prometheus")


class Exporter:
    def __init__(self):
        self.url, self.process = "", None
        self.gpus = {}
        """By page, namespace and pod: each of its GPUs' use in percent. One that is given as text is MIG."""

    async def page(self, request):
        lines = []
        for (page, namespace, pod), own in self.gpus.items():
            for number, use in enumerate(own if page == request.path[1:] else ()):
                labels = {
                    "gpu": number,
                    "UUID": f"GPU-{pod}-{number}",
                    "modelName": "NVIDIA H100",
                    "hostname": "n",
                }
                labels |= {"namespace": namespace, "pod": pod, "container": "main"}
                labels |= {"GPU_I_PROFILE": "1g.10gb", "GPU_I_ID": 7} if isinstance(use, str) else {}
                text = ",".join(f"{name}={json.dumps(str(value))}" for name, value in labels.items())
                lines.append(f"DCGM_FI_DEV_GPU_UTIL{{{text}}} {0 if isinstance(use, str) else use}")
                lines += [f"DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{text}}} {float(use) / 100}"] * (
                    page == "exported"
                )
        return web.Response(text="\n".join([*lines, ""]))


@asynccontextmanager
async def running(folder):
    """The page `exported` is scraped as the exporter's chart has it, and `honored` with `honor_labels`."""
    exporter, (page_port, port), app = Exporter(), free_ports(2), web.Application()
    app.router.add_get("/{page}", exporter.page)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", page_port).start()
    target = {"targets": [f"127.0.0.1:{page_port}"], "labels": {"namespace": "gpu", "pod": "dcgm-exporter-x"}}
    jobs = [
        {"job_name": x, "metrics_path": f"/{x}", "honor_labels": x == "honored", "static_configs": [target]}
        for x in ("exported", "honored")
    ]
    often = {"scrape_interval": "500ms", "scrape_timeout": "500ms"}
    (folder / "prometheus.yml").write_text(json.dumps({"global": often, "scrape_configs": jobs}))
    flags = [f"--config.file={folder / 'prometheus.yml'}", f"--storage.tsdb.path={folder / 'data'}"]
    exporter.url = f"http://127.0.0.1:{port}"
    exporter.process = Process([PROGRAM, *flags, f"--web.listen-address=127.0.0.1:{port}"], folder / "log")

    async def is_ready():
        try:
            async with aiohttp.request("GET", f"{exporter.url}/-/ready") as response:
                return response.ok
        except aiohttp.ClientError:
            return False

    try:
        await exporter.process.wait_until(is_ready)
        yield exporter
    finally:
        exporter.process.kill()
        await runner.cleanup()
