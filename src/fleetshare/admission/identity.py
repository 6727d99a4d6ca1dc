"""How a replica and the API server know each other: our certificate, and the token in our URL.

Every replica watches the Secret and the webhook configuration. The leader writes them (see `registrar`).
"""

import asyncio
import base64
import hmac
import logging
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from fleetshare.admission import certificates, webhooks
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.cluster import MANAGED_BY_US, SYSTEM_NAMESPACE
from fleetshare.kube import pki
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConfigError, KubeError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import SECRET, Json, Meta
from fleetshare.kube.workqueue import WorkQueue

SETTLE_SECONDS = 2.0
"""Every API server is taken to have a new webhook configuration this long after we see it."""
_OLD_TOKEN_SECONDS = 30
_REREAD_GAP_SECONDS = 0.05

log = logging.getLogger(__name__)


class _Meta(Meta):
    labels: dict[str, str] = {}


class _ConfigurationWire(msgspec.Struct):
    metadata: _Meta
    webhooks: list[Json] = []


@dataclass(frozen=True)
class Registration:
    """The live webhook configuration."""

    version: str
    ours: bool
    entries: list[Json] = field(repr=False)
    token: str = field(repr=False)
    authorities: list[bytes]


def _read(wire: _ConfigurationWire) -> Registration:
    config = wire.webhooks[-1].get("clientConfig", {}) if wire.webhooks else {}
    path = config.get("url") or config.get("service", {}).get("path", "")
    authorities: list[bytes] = []
    with suppress(ValueError):
        authorities = pki.split(base64.b64decode(config.get("caBundle", "")))
    ours = MANAGED_BY_US.items() <= wire.metadata.labels.items()
    token = path.rpartition("/")[2] if ours else ""
    return Registration(wire.metadata.resource_version, ours, wire.webhooks, token, authorities)


class Identity:
    def __init__(self, client: Client, client_ca: Path | None) -> None:
        self.tls = _server_context(client_ca)
        self.on_change: Callable[[], None] = lambda: None
        self._client = client
        self._serving: pki.KeyPair | None = None
        self._trusted_since: dict[bytes, float] = {}
        self._old_tokens: dict[str, float] = {}
        self._rereading, self._reread_at = asyncio.Lock(), 0.0
        self._switch = WorkQueue[None]("certificate", self._switch_certificate)
        self.secrets = Informer(
            client,
            SECRET,
            certificates.SecretWire,
            certificates.read,
            lambda *_: self._changed(),
            namespace=SYSTEM_NAMESPACE,
            selectors={"fieldSelector": f"metadata.name={SECRET_NAME}"},
        )
        self.registrations = Informer(
            client,
            webhooks.CONFIGURATION,
            _ConfigurationWire,
            _read,
            lambda _, old, new: self._registration_changed(old, new),
            selectors={"fieldSelector": f"metadata.name={webhooks.NAME}"},
        )
        self.gatings = Informer(
            client,
            webhooks.GATING,
            _ConfigurationWire,
            _read,
            lambda *_: self.on_change(),
            selectors={"fieldSelector": f"metadata.name={webhooks.NAME}"},
        )
        """The mutating configuration, which has the token and authorities of the validating one."""

    async def run(self) -> None:
        await asyncio.gather(
            self.secrets.run(), self.registrations.run(), self.gatings.run(), self._switch.run()
        )

    @property
    def stored(self) -> certificates.Stored | None:
        return self.secrets.records.get((SYSTEM_NAMESPACE, SECRET_NAME))

    @property
    def registration(self) -> Registration | None:
        return self.registrations.records.get(("", webhooks.NAME))

    @property
    def is_ready(self) -> bool:
        return self._serving is not None and self.registrations.synced.is_set()

    async def accepts(self, token: str) -> bool:
        """Whether this is the token of the webhook configuration, or was until just now."""
        asked = time.monotonic()
        if self._knows(token):
            return True
        # The API server may have seen a new configuration before us. One read serves all who wait.
        async with self._rereading:
            if self._reread_at < asked and not self._knows(token):
                await asyncio.sleep(max(0, self._reread_at + _REREAD_GAP_SECONDS - time.monotonic()))
                self._reread_at = time.monotonic()
                with suppress(KubeError, TimeoutError):
                    async with asyncio.timeout(2):
                        self.registrations.learn(
                            await self._client.get(webhooks.CONFIGURATION, webhooks.NAME)
                        )
        return self._knows(token)

    def _knows(self, token: str) -> bool:
        now, live = time.monotonic(), self.registration
        valid = [live.token if live else "", *(old for old, until in self._old_tokens.items() if now < until)]
        return any(
            each and hmac.compare_digest(each.encode(), token.encode(errors="replace")) for each in valid
        )

    def _registration_changed(self, old: Registration | None, new: Registration | None) -> None:
        now = time.monotonic()
        self._old_tokens = {token: until for token, until in self._old_tokens.items() if now < until}
        if old is not None:
            self._old_tokens[old.token] = now + _OLD_TOKEN_SECONDS
        self._trusted_since = {
            each: self._trusted_since.get(each, now) for each in (new.authorities if new else ())
        }
        self._changed()

    def _changed(self) -> None:
        self._switch.add(None)
        self.on_change()

    async def _switch_certificate(self, _: None) -> float | None:
        stored, live = self.stored, self.registration
        if stored is None or stored.pair is None or stored.pair == self._serving:
            return None
        if self._serving is not None and live is not None and live.entries:
            since = [self._trusted_since.get(each) for each in pki.split(stored.authorities)]
            if None in since:
                log.info("keeping the old certificate until the new one is trusted")
                return None
            if (wait := max(filter(None, since)) + SETTLE_SECONDS - time.monotonic()) > 0:
                return wait
        pki.load_into(self.tls, stored.pair)
        self._serving = stored.pair
        log.info("serving a new certificate", extra={"hosts": stored.hosts})
        return None


def _server_context(client_ca: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.num_tickets = 0  # the API server never resumes a session
    if client_ca is not None:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(client_ca)
        except OSError as error:
            raise ConfigError(
                f"--webhook-client-ca: cannot read certificates from {client_ca}: {error}"
            ) from None
    return context
