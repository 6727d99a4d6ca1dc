"""A ready-made signer for `Registration.sign`."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from fleetshare.addon import names
from fleetshare.addon.objects import Addon, CertificateRequest, Cluster

_CLOCK_SKEW = timedelta(minutes=5)


class CertificateAuthority:
    """Issues client certificates with the request's subject and the add-on's DNS name, and nothing more."""

    def __init__(self, certificate: bytes, key: bytes, *, lifetime: timedelta = timedelta(days=365)) -> None:
        """Both are PEM. The key is RSA or ECDSA, with no password."""
        try:
            self._certificate = x509.load_pem_x509_certificate(certificate)
            loaded = serialization.load_pem_private_key(key, None)
        except (ValueError, TypeError):
            raise ValueError(
                "give the authority's certificate and its unencrypted key, as PEM bytes"
            ) from None
        if not isinstance(loaded, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
            raise ValueError("the authority's key is neither RSA nor ECDSA; give one that is")
        if loaded.public_key() != self._certificate.public_key():
            raise ValueError("the authority's key is not that of its certificate")
        self._key, self._lifetime = loaded, lifetime

    def __call__(self, cluster: Cluster, addon: Addon, csr: CertificateRequest) -> bytes:
        now, asked = datetime.now(UTC), csr.manifest["spec"].get("expirationSeconds")
        lifetime = min(self._lifetime, timedelta(seconds=asked)) if asked else self._lifetime
        if (until := min(now + lifetime, self._certificate.not_valid_after_utc)) <= now:
            raise ValueError("the authority's certificate has expired; renew it")
        request, serial = csr.request, x509.random_serial_number()
        draft = x509.CertificateBuilder(
            self._certificate.subject, request.subject, request.public_key(), serial, now - _CLOCK_SKEW, until
        )
        for extension, is_critical in (
            (x509.BasicConstraints(ca=False, path_length=None), True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), False),
            (x509.SubjectAlternativeName([x509.DNSName(f"{addon.name}.{names.GROUP}")]), False),
            *((each, False) for each in self._identifier()),
        ):
            draft = draft.add_extension(extension, is_critical)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def _identifier(self) -> list[x509.AuthorityKeyIdentifier]:
        """Authorities work theirs out in different ways, so it is copied."""
        return [
            x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(each.value)
            for each in self._certificate.extensions
            if isinstance(each.value, x509.SubjectKeyIdentifier)
        ]
