"""AddOnDeploymentConfig, and what it does to the pods among an add-on's manifests."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import reduce

import msgspec

from fleetshare.addon import names
from fleetshare.kube.kinds import Json, Kind

DEPLOYMENT_CONFIG = Kind(f"{names.GROUP}/v1alpha1", "AddOnDeploymentConfig", "addondeploymentconfigs")

_CLUSTER_REGISTRIES = "open-cluster-management.io/image-registries"
_POD_SPECS = {
    ("", "Pod"): ("spec",),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
    ("batch", "Job"): ("spec", "template", "spec"),
    **{
        ("apps", kind): ("spec", "template", "spec")
        for kind in ("Deployment", "DaemonSet", "StatefulSet", "ReplicaSet")
    },
}
_PROXY_VARIABLES = {"httpProxy": "HTTP_PROXY", "httpsProxy": "HTTPS_PROXY", "noProxy": "NO_PROXY"}
_CA_VOLUME, _CA_FOLDER, _CA_FILE = "proxy-ca-bundle", "/managed/proxy-ca", "ca-bundle.crt"


@dataclass(frozen=True)
class DeploymentConfig:
    """The AddOnDeploymentConfig of one cluster. Of several, the later overrides the earlier."""

    spec: Json = field(default_factory=dict, repr=False)  # a proxy's address may hold a password

    @property
    def variables(self) -> Mapping[str, str]:
        return {each["name"]: each.get("value", "") for each in self.spec.get("customizedVariables", ())}

    def image(self, image: str) -> str:
        """At its mirror. The manager does this for containers; use it for an image named elsewhere."""
        found = image
        for registry in self.spec.get("registries", ()):
            source, mirror = (registry.get(key, "").rstrip("/") for key in ("source", "mirror"))
            if not source:
                found = "/".join(filter(None, (mirror, image.rpartition("/")[2])))
            elif image.startswith(source) and image[len(source) :][:1] in ("", "/", ":", "@"):
                found = mirror + image[len(source) :]
        return found


def merged(configs: Iterable[Json], cluster_annotations: Mapping[str, str]) -> DeploymentConfig:
    """A config's registries come before those that the cluster is annotated with."""
    spec: Json = {}
    with suppress(msgspec.DecodeError):
        annotation = cluster_annotations.get(_CLUSTER_REGISTRIES, "{}")
        spec["registries"] = msgspec.json.decode(annotation, type=_Registries).registries
    for config in configs:
        for name, value in config.get("spec", {}).items():
            if name in ("customizedVariables", "resourceRequirements"):
                spec[name] = [*spec.get(name, ()), *value]
            elif value != names.DEFAULT_NAMESPACE:  # which the API server fills in
                spec[name] = value
    return DeploymentConfig(spec)


class _Registries(msgspec.Struct):
    registries: list[dict[str, str]] = []


def apply(config: DeploymentConfig, addon_name: str, manifests: list[Json]) -> None:
    """Change the pods in place, and add a ConfigMap wherever they need the proxy's CA."""
    spec, bundles = config.spec, dict[tuple[str, str], Json]()
    proxy, placement = spec.get("proxyConfig", {}), spec.get("nodePlacement", {})
    variables = {
        each: proxy[key]
        for key, name in _PROXY_VARIABLES.items()
        if proxy.get(key)
        for each in (name, name.lower())
    }
    if bundle := proxy.get("caBundle"):
        variables["CA_BUNDLE_FILE_PATH"] = f"{_CA_FOLDER}/{_CA_FILE}"
    for manifest, pod in _pods(manifests):
        meta = manifest["metadata"]
        pod |= {key: placement[key] for key in ("nodeSelector", "tolerations") if key in placement}
        for container in (*(pod.get("initContainers") or ()), *(pod.get("containers") or ())):
            if image := container.get("image"):
                container["image"] = config.image(image)
            identity = f"{manifest['kind'].lower()}s:{meta['name']}:{container.get('name')}"
            for each in spec.get("resourceRequirements", ()):
                if fnmatchcase(identity, each["containerID"]):
                    container["resources"] = each["resources"]
            _put(container, "env", [{"name": name, "value": value} for name, value in variables.items()])
            _put(container, "volumeMounts", [{"name": _CA_VOLUME, "mountPath": _CA_FOLDER}] * bool(bundle))
        if bundle:
            name, location = (
                f"{addon_name}-proxy-ca",
                (meta.get("annotations") or {}).get(names.LOCATION, "managed"),
            )
            _put(pod, "volumes", [{"name": _CA_VOLUME, "configMap": {"name": name}}])
            bundles[meta.get("namespace", ""), location] = Kind("v1", "ConfigMap", "configmaps").new(
                name,
                meta.get("namespace", ""),
                {"annotations": {names.LOCATION: location}},
                data={_CA_FILE: base64.b64decode(bundle).decode(errors="replace")},
            )
    manifests += bundles.values()


def _pods(manifests: list[Json]) -> Iterator[tuple[Json, Json]]:
    for manifest in manifests:
        if path := _POD_SPECS.get((manifest["apiVersion"].rpartition("/")[0], manifest["kind"])):
            yield manifest, reduce(lambda node, key: node.get(key) or {}, path, manifest)


def _put(owner: Json, name: str, entries: list[Json]) -> None:
    """Add to a list, in place of those with the same names."""
    if taken := {each["name"] for each in entries}:
        owner[name] = [*(each for each in owner.get(name) or () if each.get("name") not in taken), *entries]
