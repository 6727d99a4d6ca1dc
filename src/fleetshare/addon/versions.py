"""Where v1alpha1 of the add-on API differs from v1beta1."""

from dataclasses import dataclass

import msgspec

from fleetshare.addon import names
from fleetshare.kube.client import Client
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.kinds import Json, Kind

_NO_DEFAULT = "__reserved_no_default__"


@dataclass(frozen=True)
class Subject:
    """One registration, as the manager has worked it out."""

    signer: str
    user: str
    groups: tuple[str, ...]
    units: tuple[str, ...] = ()


@dataclass(frozen=True)
class Api:
    version: str

    @property
    def addon(self) -> Kind:
        return Kind(f"{names.GROUP}/{self.version}", "ManagedClusterAddOn", "managedclusteraddons")

    @property
    def management(self) -> Kind:
        return Kind(f"{names.GROUP}/{self.version}", "ClusterManagementAddOn", "clustermanagementaddons")

    @property
    def default_references(self) -> str:
        """A field of a ClusterManagementAddOn's status."""
        return "defaultconfigReferences" if self._is_old else "defaultConfigReferences"

    def default_configs(self, management: Json) -> list[Json]:
        spec = management.get("spec", {})
        if self._is_old:
            return [each for each in spec.get("supportedConfigs", ()) if each.get("defaultConfig")]
        return [each for each in spec.get("defaultConfigs", ()) if each.get("name") != _NO_DEFAULT]

    def asked_namespace(self, addon: Json) -> str:
        """Empty for the default, which the API server may have filled in."""
        annotated = addon["metadata"].get("annotations", {}).get(names.INSTALL_NAMESPACE)
        asked = annotated or addon.get("spec", {}).get("installNamespace", "")
        return "" if asked == names.DEFAULT_NAMESPACE else str(asked)

    def driver(self, status: Json) -> str:
        """How the klusterlet gets credentials for the hub: `csr`, `token`, or empty until it has said."""
        return str(
            (status.get("kubeClientDriver") if self._is_old else self._kube_client(status).get("driver"))
            or ""
        )

    def registrations(self, subjects: list[Subject], status: Json) -> list[Json]:
        """For the status. What the klusterlet has written there stays."""
        found, driver, present = list[Json](), self.driver(status), self._kube_client(status)
        for each in subjects:
            subject: Json = {"user": each.user, "groups": list(each.groups)}
            if each.units:
                subject["organizationUnit" if self._is_old else "organizationUnits"] = list(each.units)
            is_kube_client = each.signer == names.KUBE_CLIENT_SIGNER
            body: Json = {"subject": subject}
            if is_kube_client and driver == "token":
                body = {"subject": present["subject"]} if "subject" in present else {}
            if self._is_old:
                found.append({"signerName": each.signer, **body})
            elif is_kube_client:
                found.append(
                    {"type": "kubeClient", "kubeClient": body | ({"driver": driver} if driver else {})}
                )
            else:
                found.append({"type": "customSigner", "customSigner": {"signerName": each.signer, **body}})
        return found

    @property
    def _is_old(self) -> bool:
        return self.version == "v1alpha1"

    def _kube_client(self, status: Json) -> Json:
        for each in status.get("registrations") or ():
            if each.get("signerName") == names.KUBE_CLIENT_SIGNER or each.get("type") == "kubeClient":
                return dict(each if self._is_old else each.get("kubeClient") or {})
        return {}


async def discover(client: Client) -> Api | None:
    """The newest version that the hub serves, if it is an OCM hub."""
    for api in map(Api, ("v1beta1", "v1alpha1")):
        try:
            served = msgspec.json.decode(await client.request("GET", f"/apis/{api.addon.api_version}"))
        except NotFoundError:
            continue
        if {api.addon.plural, api.management.plural} <= {each["name"] for each in served["resources"]}:
            return api
    return None
