"""Run the commands of a page of the docs, one `sh` block at a time, as its reader would."""

import os
import re
import shlex
import sys
import textwrap
from pathlib import Path

import yaml

from tests.helpers import ROOT, run


def blocks(page, *headings):
    """Of the whole page, or of the sections with these headings."""
    parts = (ROOT / "docs" / page).read_text().split("\n## ")
    text = "\n".join(each for each in parts if not headings or each.partition("\n")[0] in headings)
    found = re.findall(r"```sh\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return list(map(textwrap.dedent, found))


class Guide:
    """`contexts` are more control planes, by the names that the page gives them."""

    def __init__(self, page, plane, folder=ROOT, **contexts):
        self.left, self._page, self._folder = blocks(page), page, folder
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "own"}
        for name, each in {"own": plane, **contexts}.items():
            own = yaml.safe_load(each.kubeconfig.read_text())
            own["contexts"] = [{"context": {"cluster": name, "user": name}}]
            for part in ("clusters", "users", "contexts"):
                config.setdefault(part, []).append(own[part][0] | {"name": name})
        (kubeconfig := plane.folder / "guide.kubeconfig").write_text(yaml.safe_dump(config))
        self.variables = {
            "KUBECONFIG": kubeconfig,
            "PATH": os.pathsep.join(
                map(str, (plane.programs, Path(sys.executable).parent, os.environ["PATH"]))
            ),
            **{f"HELM_{name}_HOME": plane.folder / "helm" for name in ("CACHE", "CONFIG", "DATA")},
        }

    def skip(self, count):
        """Another test follows these."""
        del self.left[:count]
        return self

    def under(self, *headings):
        """Other tests follow the other sections."""
        self.left = blocks(self._page, *headings)
        return self

    async def follow(self, **variables):
        """Return what the next block prints."""
        return await self.run(self.left.pop(0), **variables)

    async def run(self, script, status=0, **variables):
        exports = " ".join(f"{k}={shlex.quote(str(v))}" for k, v in (self.variables | variables).items())
        script = f"cd {shlex.quote(str(self._folder))}; export {exports}\n{script}"
        done = await run("bash", "-euo", "pipefail", "-c", script, status=status)
        return done.stderr if status else done.stdout
