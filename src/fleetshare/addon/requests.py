"""Judge a CertificateSigningRequest. Its labels can be forged, so they only say where to look."""

import base64
import re
import warnings
from collections import Counter

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from fleetshare.addon import names
from fleetshare.addon.objects import CertificateRequest
from fleetshare.addon.versions import Subject
from fleetshare.kube.kinds import Json

_USAGES = ["client auth", "digital signature", "key encipherment"]
_GRPC_SERVER = "system:serviceaccount:open-cluster-management-hub:grpc-server-sa"
_GRPC_USER = "open-cluster-management.io/csr-user"


class MismatchError(Exception):
    """Says how the request differs from what the agent would ask for."""


def matching(csr: Json, cluster: str, addon: str, subjects: list[Subject]) -> CertificateRequest:
    spec = csr["spec"]
    if not _is_from(csr, cluster):
        raise MismatchError(f"it does not come from the klusterlet of {cluster}")
    subject = next((each for each in subjects if each.signer == spec.get("signerName")), None)
    if subject is None:
        raise MismatchError("the add-on has no registration with its signer")
    if sorted(spec.get("usages") or ()) != _USAGES:
        raise MismatchError(f"its usages are not {', '.join(_USAGES)}")
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        is_signed, extensions = request.is_signature_valid, [each.value for each in request.extensions]
        # OCM's user names are longer than the 64 characters that X.509 allows.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            named = Counter((each.oid, each.value) for each in request.subject)
    except (
        ValueError,
        UnsupportedAlgorithm,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
        x509.InvalidVersion,
    ):
        raise MismatchError("it cannot be read") from None
    if not is_signed:
        raise MismatchError("its signature is not valid")
    expected = [
        (NameOID.COMMON_NAME, subject.user),
        *((NameOID.ORGANIZATION_NAME, each) for each in subject.groups),
        *((NameOID.ORGANIZATIONAL_UNIT_NAME, each) for each in subject.units),
    ]
    if named != Counter(expected):
        raise MismatchError("its user, groups or organization units are not those of the registration")
    if extensions != [x509.SubjectAlternativeName([x509.DNSName(host := f"{addon}.{names.GROUP}")])]:
        raise MismatchError(f"it must ask for the DNS name {host}, and for no other name or extension")
    return CertificateRequest(csr, signer_name=subject.signer, request=request)


def _is_from(csr: Json, cluster: str) -> bool:
    spec, group = csr["spec"], f"{names.IDENTITY}:{cluster}"
    user, is_member = spec.get("username"), group in (spec.get("groups") or ())
    if user == _GRPC_SERVER:  # it makes the request for a klusterlet that it has authenticated
        user, is_member = csr["metadata"].get("annotations", {}).get(_GRPC_USER), True
    return is_member and re.fullmatch(f"{re.escape(group)}:[^:]+", user or "") is not None
