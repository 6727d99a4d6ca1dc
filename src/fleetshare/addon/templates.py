"""YAML templates. They are parsed before any value goes in, so no value can add to their structure."""

import re
from collections.abc import Mapping
from copy import deepcopy
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import yaml

from fleetshare.addon.objects import Addon, Cluster
from fleetshare.kube.kinds import Json

_PLACEHOLDER = re.compile(r"\$(\$?)\{(\w+)\}")
_TIMESTAMP = "tag:yaml.org,2002:timestamp"


class TemplateError(ValueError):
    """Names the file and the cure."""


class _Loader(yaml.SafeLoader):
    """As in Kubernetes, a date is text."""


_Loader.add_constructor(_TIMESTAMP, lambda _, node: node.value)


class Templates:
    def __init__(self, source: Traversable | str) -> None:
        """A file, or a folder whose `.yaml` and `.yml` files count in the order of their names."""
        source = Path(source) if isinstance(source, str) else source
        files = sorted(source.iterdir(), key=lambda each: each.name) if source.is_dir() else [source]
        self._documents = [
            (file.name, document)
            for file in files
            if file is source or file.name.endswith((".yaml", ".yml"))
            for document in _load(file)
        ]
        if not self._documents:
            raise TemplateError(f"{source} holds no object; give a YAML file, or a folder with some")

    def render(self, cluster: Cluster, addon: Addon, /, **defaults: Any) -> list[Json]:
        """Replace each `${name}`. One that is a whole value may stand for a number, a list or a map.

        A customized variable of the AddOnDeploymentConfig overrides a default, and takes on its type.
        """
        values = dict(defaults)
        for name, text in addon.deployment_config.variables.items():
            values[name] = _like(defaults.get(name, ""), name, text)
        values |= {
            "cluster_name": cluster.name,
            "addon_name": addon.name,
            "install_namespace": addon.install_namespace,
            "hub_kubeconfig_secret": addon.hub_kubeconfig_secret,
            "install_mode": "Hosted" if addon.hosting_cluster else "Default",
        }
        return [_fill(document, values, file) for file, document in self._documents]


def _load(file: Traversable) -> list[Json]:
    try:
        documents = [each for each in yaml.load_all(file.read_bytes(), _Loader) if each is not None]
    except OSError as error:
        raise TemplateError(f"cannot read {file}: {error.strerror}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        why = getattr(error, "problem", None) or "it is not text"
        hint = '; inside {} and [], quote "${name}"' * ("flow" in str(getattr(error, "context", "")))
        raise TemplateError(f"{file.name} is not valid YAML{where} ({why}){hint}") from None
    if not all(isinstance(each, dict) for each in documents):
        raise TemplateError(
            f"{file.name} has a document that is no Kubernetes object; separate objects by ---"
        )
    return documents


def _fill(node: Any, values: Mapping[str, Any], file: str) -> Any:
    def value(match: re.Match[str]) -> Any:
        if match[1]:
            return match[0][1:]
        if match[2] not in values:
            raise TemplateError(
                f"{file} uses {match[0]}, which has no value; give a default, or write ${match[0]}"
            )
        return deepcopy(values[match[2]])

    def text(match: re.Match[str]) -> str:
        if not isinstance(found := value(match), str | int | float):
            raise TemplateError(f"{file} uses {match[0]} inside text, and it is a {type(found).__name__}")
        return str(found).lower() if isinstance(found, bool) else str(found)

    if isinstance(node, dict):
        return {_PLACEHOLDER.sub(text, str(key)): _fill(each, values, file) for key, each in node.items()}
    if isinstance(node, list):
        return [_fill(each, values, file) for each in node]
    if not isinstance(node, str):
        return node
    return value(whole) if (whole := _PLACEHOLDER.fullmatch(node)) else _PLACEHOLDER.sub(text, node)


def _like(default: object, name: str, text: str) -> object:
    if isinstance(default, str) or default is None:
        return text
    if isinstance(default, bool) and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if type(default) is int and re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    if type(default) is float and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        return float(text)
    kinds = {bool: "true or false", int: "a whole number", float: "a number"}
    cure = (
        f"give {kinds[type(default)]}"
        if type(default) in kinds
        else "remove it, as it stands for more than text"
    )
    raise TemplateError(f"the customized variable {name} cannot be used; {cure}")
