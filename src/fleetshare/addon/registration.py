"""Publish an agent's registrations, grant its rights, and approve and sign its requests."""

import base64
import logging
from copy import deepcopy
from typing import Any

from fleetshare.addon import names, permissions, requests
from fleetshare.addon.callbacks import AddonError
from fleetshare.addon.context import Context
from fleetshare.addon.options import CustomSigner, KubeClient, Registration
from fleetshare.addon.status import condition
from fleetshare.addon.versions import Subject
from fleetshare.kube import pki
from fleetshare.kube.errors import ApiError, is_refusal
from fleetshare.kube.kinds import Json

CONDITION = "RegistrationApplied"

log = logging.getLogger(__name__)


class Registrar:
    def __init__(self) -> None:
        self._told: dict[str, set[str]] = {}
        """By cluster: the UIDs of the requests whose mismatch has been reported."""

    def forget(self, cluster: str) -> None:
        self._told.pop(cluster, None)

    async def reconcile(self, context: Context) -> bool:
        """Return False if it is to be tried again. What has been published and granted stays meanwhile."""
        status, registration = context.status, context.options.registration
        if registration is None:
            status.fields["registrations"] = []
            status.set(CONDITION, True, "NilRegistration", "The add-on's agent needs no credentials.")
            return True
        failures: list[tuple[str, str]] = []
        try:
            subjects = _subjects(
                await _value(context, "configurations", registration.configurations), *context.key
            )
        except AddonError as error:
            status.set(CONDITION, False, "CallbackFailed", str(error))
            return False
        status.fields["registrations"] = context.hub.api.registrations(subjects, status.fields)
        try:
            await permissions.grant(context, await _value(context, "permissions", registration.permissions))
        except (AddonError, ApiError) as error:
            failures.append(("SetPermissionFailed", _describe(error, "The agent's Role and RoleBinding")))
        for csr in list(context.hub.requests.get(context.key, {}).values()):
            try:
                await self._answer(context, registration, csr, subjects)
            except (AddonError, ApiError) as error:
                failures.append(("CertificateFailed", _describe(error, f"Request {csr['metadata']['name']}")))
        if failures:
            status.set(CONDITION, False, *failures[0])
        else:
            status.set(CONDITION, True, "SetPermissionApplied", "The agent's registration is in place.")
        return not failures

    async def _answer(
        self, context: Context, registration: Registration, csr: Json, subjects: list[Subject]
    ) -> None:
        hub, (cluster, addon), state = context.hub, context.key, csr.get("status") or {}
        is_approved, informer = bool(condition(state, "Approved")), hub.registering[names.CSR]
        needs_signing = (
            registration.sign is not None and csr["spec"]["signerName"] != names.KUBE_CLIENT_SIGNER
        )
        if condition(state, "Denied") or condition(state, "Failed") or (is_approved and not needs_signing):
            return
        try:
            request = requests.matching(deepcopy(csr), cluster, addon, subjects)
            if not context.cluster.get("spec", {}).get("hubAcceptsClient"):
                raise requests.MismatchError(f"the hub does not accept {cluster}")
        except requests.MismatchError as error:
            self._tell(context, csr, str(error))
            return
        if not is_approved:
            if (
                registration.approve
                and await context.call("approve", registration.approve, request) is not True
            ):
                self._tell(context, csr, "the add-on's approve callback has not returned True")
                return
            approved = {"type": "Approved", "status": "True", "reason": "AutoApprovedByAddonManager"}
            approval = {"status": {"conditions": [*(state.get("conditions") or ()), approved]}}
            csr = await hub.patch(informer, csr, approval, "approval")
            log.info(
                "approved a request", extra={"cluster": cluster, "addon": addon, "request": request.name}
            )
        if needs_signing and registration.sign:
            certificate = await context.call("sign", registration.sign, request)
            try:
                chain = b"".join(pki.split(certificate))
            except (ValueError, TypeError):
                raise AddonError(
                    "The add-on's sign callback must return a PEM certificate, as bytes."
                ) from None
            await hub.patch(
                informer, csr, {"status": {"certificate": base64.b64encode(chain).decode()}}, "status"
            )

    def _tell(self, context: Context, csr: Json, why: str) -> None:
        cluster, meta = context.key[0], csr["metadata"]
        if meta["uid"] not in self._told.get(cluster, ()):
            present = {each["metadata"]["uid"] for each in context.hub.requests.get(context.key, {}).values()}
            self._told[cluster] = self._told.get(cluster, set()) & present | {meta["uid"]}
            message = f"CertificateSigningRequest {meta['name']} is left as it is: {why}."
            log.warning("not answering a request", extra={"cluster": cluster, "why": message})
            context.hub.warn(context.addon, "RequestNotAnswered", message)


async def _value(context: Context, name: str, option: Any) -> Any:
    return await context.call(name, option) if callable(option) else option


def _subjects(configurations: Any, cluster: str, addon: str) -> list[Subject]:
    if not isinstance(configurations, list | tuple) or not all(
        isinstance(each, KubeClient | CustomSigner) for each in configurations
    ):
        raise AddonError("The add-on's configurations must be a list of KubeClient and CustomSigner.")
    found, own = [], names.cluster_group(cluster, addon)
    for each in configurations:
        user = each.user or f"{own}:agent:{addon}"
        if isinstance(each, KubeClient):
            groups = dict.fromkeys((own, f"{names.IDENTITY}:addon:{addon}", *each.groups))
            found.append(Subject(names.KUBE_CLIENT_SIGNER, user, tuple(groups)))
        else:
            found.append(
                Subject(each.signer_name, user, tuple(each.groups or [own]), tuple(each.organization_units))
            )
    if len({each.signer for each in found}) < len(found):
        raise AddonError("Two of the add-on's configurations have one signer, and so one Secret; remove one.")
    return found


def _describe(error: AddonError | ApiError, subject: str) -> str:
    if isinstance(error, ApiError) and not is_refusal(error):
        raise error
    return str(error) if isinstance(error, AddonError) else f"{subject} cannot be written: {error}"
