"""Read from the Dockerfile what an image made without it must have too."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from string import Template

from fleetshare.kube.kinds import Json
from image import BuildError

_BASE_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Recipe:
    python: str
    sources: list[str]
    environment: str
    """The folder of the virtual environment that the last stage copies."""
    config: Json


def read(path: Path) -> Recipe:
    python, environment, variables = "", "", {"PATH": _BASE_PATH}
    sources: list[str] = []
    config: Json = {}
    for line in re.findall(r"^[^#\n].*", path.read_text().replace("\\\n", ""), re.MULTILINE):
        instruction, _, rest = line.partition(" ")
        match instruction, shlex.split(rest):
            case "FROM", [base, *_] if version := re.match(r"python:(\d+\.\d+)", base):
                python = version[1]
            case "COPY", ["--from=build", _, folder]:
                environment = folder
            case "COPY", [*names, _]:
                sources += names
            case "WORKDIR" | "RUN", _ if not environment:
                pass  # the build stage, which `rootfs` repeats
            case "ENV", pairs:
                variables |= dict(Template(each).substitute(variables).split("=", 1) for each in pairs)
            case "USER", [user]:
                config["User"] = user
            case "ENTRYPOINT" | "CMD", _:
                config[instruction.capitalize()] = json.loads(rest)
            case _:
                raise BuildError(f"only a builder can follow the Dockerfile's line `{line}`")
    config["Env"] = [f"{name}={value}" for name, value in variables.items()]
    return Recipe(python, sources, environment, config)
