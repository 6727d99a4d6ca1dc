"""Keep a target's TLS settings and headers current as its tokens, certificates and files are rotated."""

import asyncio
import base64
import logging
import ssl
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fleetshare.kube import exec_plugin, kubeconfig, pki
from fleetshare.kube.errors import ConfigError
from fleetshare.kube.exec_plugin import Issued
from fleetshare.kube.kubeconfig import Cluster, Target
from fleetshare.kube.threads import in_daemon_thread

_REREAD_SECONDS = 30
_RETRY_SECONDS = 3  # or each of many watches would run a failing plugin in turn
_PLUGIN_SECONDS = 300  # long enough to log in through a browser

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Identity:
    tls: ssl.SSLContext
    headers: tuple[tuple[str, str], ...] = field(repr=False)


class Credentials:
    def __init__(self, target: Target) -> None:
        self.trouble = ""
        """Why they could not be renewed, or what that waits for."""
        self._target = target
        self._identity: Identity | None = None
        self._good_until, self._failed_at = 0.0, -inf
        self._issued: Issued | None = None
        self._material: tuple[bytes, bytes, bytes] | None = None
        self._substitutes: dict[str, str] = {}
        self._lock = asyncio.Lock()

    async def current(self) -> Identity:
        if self._identity is not None and time.monotonic() < self._good_until:
            return self._identity
        async with self._lock:
            if self._identity is None or time.monotonic() >= self._good_until:
                try:
                    self._identity, self.trouble = await self._load(), ""
                except ConfigError as error:
                    # A file may be half written. What we have may well be good for a while yet.
                    if self._identity is None:
                        raise
                    log.warning("keeping the previous credentials", extra={"error": str(error)})
                    self.trouble, self._failed_at = str(error), time.monotonic()
                self._good_until = time.monotonic() + _REREAD_SECONDS
            return self._identity

    def doubt(self, identity: Identity, *, rejected: bool) -> None:
        """Read the files again before the next request; if `rejected`, run the plugin again too."""
        if identity is self._identity:
            self._good_until = min(self._good_until, self._failed_at + _RETRY_SECONDS)
            if rejected:
                self._issued = None

    async def inline_token(self) -> str:
        """The token that the kubeconfig itself holds now. Empty if it names a file, which others renew."""
        await self.current()
        return "" if self._target.user.token_file else self._target.user.token.strip()

    def substitute(self, old: str, new: str) -> None:
        """Send the token `new` for as long as the kubeconfig holds `old`."""
        if self._substitutes != {old: new}:
            self._substitutes, self._good_until = {old: new}, 0.0

    async def _load(self) -> Identity:
        target = self._target
        if self._identity is not None and target.sources and all(p.is_file() for p in target.sources):
            fresh = kubeconfig.load(target.sources, target.context)
            # Credentials for another server must never be sent to this one.
            if fresh.cluster.server == target.cluster.server and fresh != target:
                self._target, self._issued = fresh, None
        cluster, user = self._target.cluster, self._target.user

        token = _read(user.token_file).decode(errors="replace").strip() or user.token.strip()
        token = self._substitutes.get(token, token)
        certificate = user.client_certificate_data or _read(user.client_certificate)
        key = user.client_key_data or _read(user.client_key)
        authority = cluster.certificate_authority_data or _read(cluster.certificate_authority)
        # As for kubectl, credentials that the kubeconfig holds itself spare the user a login.
        if not token and (user.auth_provider or (user.exec and not (certificate or user.username))):
            issued = await self._ask_plugin(authority)
            token, certificate, key = issued.token, issued.certificate or certificate, issued.key or key

        headers = [("Impersonate-User", user.as_user)] if user.as_user else []
        headers += [("Impersonate-Group", group) for group in user.as_groups or ()]
        if token:
            headers.append(("Authorization", f"Bearer {token.strip()}"))
        elif user.username:
            pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
            headers.append(("Authorization", f"Basic {pair}"))
        if not all(value.isprintable() for _, value in headers):
            raise ConfigError("the token or user name in the kubeconfig holds a control character")

        # Connections are pooled by context, so a new one is made only for new material.
        if self._identity is not None and self._material == (authority, certificate, key):
            return Identity(self._identity.tls, tuple(headers))
        tls = _tls_context(cluster, authority, certificate, key)
        self._material = (authority, certificate, key)
        return Identity(tls, tuple(headers))

    async def _ask_plugin(self, authority: bytes) -> Issued:
        issued, target = self._issued, self._target
        if issued is not None and (
            issued.expires is None
            or (issued.expires - datetime.now(UTC)).total_seconds() > 2 * _REREAD_SECONDS
        ):
            return issued

        def ask_provider() -> Issued:
            from fleetshare.kube import plugins

            return plugins.run_auth_provider(target.user.auth_provider or {}, target.cluster)

        self.trouble = (
            self.trouble or "the credential plugin has yet to answer, and may be waiting for a login"
        )
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                if target.user.exec:
                    self._issued = await exec_plugin.run(target.user.exec, target.cluster, authority)
                else:
                    self._issued = await in_daemon_thread(ask_provider)
        except TimeoutError:
            raise ConfigError(f"the credential plugin gave no answer in {_PLUGIN_SECONDS} s") from None
        return self._issued


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise ConfigError(f"cannot read the credential file {path}: {error.strerror}") from None


class _Context(ssl.SSLContext):
    """Expects the `tls-server-name`. A request's own `server_hostname` is lost on its way through SOCKS."""

    cluster: Cluster

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        name = self.cluster.tls_server_name
        if name and kwargs.get("server_hostname") == (urlsplit(self.cluster.server).hostname or "").rstrip(
            "."
        ):
            kwargs["server_hostname"] = name
        return super().wrap_bio(*args, **kwargs)


def _tls_context(cluster: Cluster, authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    try:
        context = _Context(ssl.PROTOCOL_TLS_CLIENT)
        context.cluster = cluster
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
        if authority:
            context.load_verify_locations(cadata=authority.decode())
        else:
            context.load_default_certs()
        if cluster.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate or key:
            pki.load_into(context, pki.KeyPair(certificate, key))
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"cannot use the certificates or key of the kubeconfig: {error}") from None
    return context
