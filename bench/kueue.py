"""Run Kueue in a sandbox, on loopback: plain pods or Jobs, one cohort, fair sharing.

KUEUE_BIN names its manager program. KUEUE_CRDS names the folder of its CRDs, if that is not in a usual place.
"""

import base64
import os
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from fleetshare.admission.webhooks import CONFIGURATION, GATING
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import SECRET, Kind
from fleetshare.kube.network import free_ports

NAMESPACE, GROUP = "kueue-system", "kueue.x-k8s.io"
QUEUE_LABEL = {f"{GROUP}/queue-name": "queue"}
_CONVERTED = ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters")
_PEM = serialization.Encoding.PEM


def program():
    return Path(os.environ["KUEUE_BIN"]).resolve() if os.environ.get("KUEUE_BIN") else None


def crd_files():
    usual = [program().parent.parent / "config/components/crd/bases", Path("../shared/upstream/kueue")]
    for folder in [Path(os.environ["KUEUE_CRDS"])] if "KUEUE_CRDS" in os.environ else usual:
        if files := sorted(folder.glob(f"{GROUP}_*.yaml")):
            return files
    return sys.exit("set KUEUE_CRDS to the folder of Kueue's CRDs: config/components/crd/bases in its source")


async def launch(plane, *integrations, **settings):
    """With `pod`, `job` or both as its integrations, and the flavor `any`. Return the process."""
    api, (port, health_port), folder = plane.admin, free_ports(2), plane.folder / "kueue"
    files = _certificates()
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}

    def reach(path):
        return {"url": f"https://127.0.0.1:{port}{path}", "caBundle": encoded["ca.crt"]}

    await plane.create_namespace(NAMESPACE)
    await api.create(SECRET.new("kueue-webhook-server-cert", NAMESPACE, data=encoded))
    for file in crd_files():
        crd = yaml.load(file.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        if crd["spec"]["names"]["plural"] in _CONVERTED:
            hook = {"clientConfig": reach("/convert"), "conversionReviewVersions": ["v1"]}
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": hook}
        await api.create(crd)
    for kind, verb, role in ((GATING, "mutate", "mutating"), (CONFIGURATION, "validate", "validating")):
        hooks = [
            _webhook(verb, each, reach)
            for each in (*integrations, "workload", "clusterqueue", "resourceflavor")
        ]
        await api.create(kind.new(f"kueue-{role}-webhook-configuration", webhooks=hooks))

    (folder / "config.yaml").write_text(
        yaml.safe_dump(_config(port, health_port, folder, integrations) | settings)
    )
    flags = (
        f"--kubeconfig={plane.kubeconfig}",
        f"--config={folder / 'config.yaml'}",
        "--zap-log-level=error",
    )
    process = plane.run("kueue", program(), *flags)

    async def has_flavor():
        try:
            return bool(await api.create(_kind("ResourceFlavor").new("any")))
        except ApiError:
            return False

    await process.wait_until(has_flavor)
    return process


async def start(plane, tenants, quota, integration):
    """Give each of the namespaces `tenants` a queue with this quota. Return the process."""
    api, process = plane.admin, await launch(plane, integration)
    amounts = [{"name": name, "nominalQuota": amount} for name, amount in quota.items()]
    groups = [{"coveredResources": list(quota), "flavors": [{"name": "any", "resources": amounts}]}]
    for name in tenants:
        spec = {"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups}
        spec["preemption"] = {"reclaimWithinCohort": "Any"}
        await api.create(_kind("ClusterQueue").new(name, spec=spec))
        await api.create(_kind("LocalQueue").new("queue", name, spec={"clusterQueue": name}))

    async def is_active():
        conditions = [
            each.get("status", {}).get("conditions") for each in await api.items(_kind("LocalQueue"))
        ]
        return all(each and each[0]["status"] == "True" for each in conditions)

    await process.wait_until(is_active)
    return process


def _kind(name):
    return Kind(f"{GROUP}/v1beta2", name, f"{name.lower()}s")


def _webhook(verb, name, reach):
    group, version = {"pod": ("", "v1"), "job": ("batch", "v1")}.get(name, (GROUP, "v1beta2"))
    resources = [f"{name}s", *["workloads/status"] * (name == "workload" and verb == "validate")]
    operations = ["CREATE", *["UPDATE"] * (verb == "validate")]
    others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", NAMESPACE]}
    return {
        "namespaceSelector": {"matchExpressions": [others]},
        "name": f"{verb[0]}{name}.kb.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": reach(f"/{verb}-{group.replace('.', '-')}-{version}-{name}"),
        "rules": [
            {"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": resources}
        ],
    }


def _config(port, health_port, folder, integrations):
    workers = {"Pod": 5, f"Workload.{GROUP}": 10, f"LocalQueue.{GROUP}": 5, f"ClusterQueue.{GROUP}": 5}
    workers["Job.batch"] = 5
    return {
        "apiVersion": f"config.{GROUP}/v1beta2",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(folder)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health_port}"},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "controller": {"groupKindConcurrency": workers},  # as it ships
        "clientConnection": {"qps": 1000, "burst": 2000},  # so that its own throttle is not what we measure
        "integrations": {"frameworks": ["batch/job" if each == "job" else each for each in integrations]},
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
        "featureGates": {"VisibilityOnDemand": False, "DisableWaitForPodsReady": True},
    }


def _certificates():
    """Kueue replaces any but RSA ones with these names, and its own would not name our address."""
    now, files, signer = datetime.now(UTC), {}, None
    issuer = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kueue-ca")])
    for stem, host in (("ca", "kueue-ca"), ("tls", f"kueue-webhook-service.{NAMESPACE}.svc")):
        key = rsa.generate_private_key(65537, 2048)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
        names = [x509.DNSName(host), x509.IPAddress(ip_address("127.0.0.1"))]
        dates = now - timedelta(hours=1), now + timedelta(days=365)
        draft = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), *dates
        )
        draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        draft = draft.add_extension(x509.BasicConstraints(ca=signer is None, path_length=None), critical=True)
        signer = signer or key
        files[f"{stem}.crt"] = draft.sign(signer, hashes.SHA256()).public_bytes(_PEM)
        plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        files[f"{stem}.key"] = key.private_bytes(_PEM, *plain)
    return files
