"""Registrations, certificates and rights, with real signing and RBAC."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from fleetshare.addon import CertificateAuthority, CustomSigner, KubeClient, Registration, connect, names
from fleetshare.kube.kinds import SERVICE_ACCOUNT
from tests.addon.hub import CONFIG_MAP, SIGNER, Fixed
from tests.addon.klusterlet import PEM, USAGES, identity, request_for
from tests.cluster.world import refusal
from tests.helpers import eventually

READ = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]
APPLIED = "RegistrationApplied", "True", "SetPermissionApplied"


async def subject_of(hub, agent, cluster, kind="kubeClient"):
    await hub.says(agent, cluster, *APPLIED)
    return next(
        each[kind]["subject"] for each in (await hub.status(agent, cluster))["registrations"] if kind in each
    )


async def ask(hub, sender, *arguments, **options):
    csr, key = request_for(*arguments, **options)
    async with identity(hub.plane, sender) as klusterlet:
        return (await klusterlet.create(csr))["metadata"]["name"], key


async def certificate_of(hub, name):
    async def certificate():
        return (await hub.client.get(names.CSR, name)).get("status", {}).get("certificate")

    return base64.b64decode(await eventually(certificate))


async def can_read(hub, user, *clusters):
    async with connect(hub.plane.write_kubeconfig("agent", user)) as client:
        return [await refusal(client.items(CONFIG_MAP, each)) is None for each in clusters]


async def test_only_an_exact_request_is_approved_and_its_agent_reads_its_own_namespace_alone(hub):
    hub.start(agent := Fixed(registration=Registration(permissions=READ)))
    one, ten = [await hub.enable(agent, await hub.cluster(name)) for name in ("cluster1", "cluster10")]
    subject, theirs = await subject_of(hub, agent, one), await subject_of(hub, agent, ten)
    group = f"system:open-cluster-management:cluster:cluster1:addon:{agent.name}"
    assert subject == {
        "user": f"{group}:agent:{agent.name}",
        "groups": [group, f"system:open-cluster-management:addon:{agent.name}"],
    }

    wrong = [
        await ask(hub, sender, one, agent.name, **subject | change)
        for sender, change in (
            (ten, {}),
            (ten, theirs),
            (one, theirs),
            (one, {"groups": [*subject["groups"], "admins"]}),
            (one, {"groups": subject["groups"][:1]}),
            (one, {"user": "admin"}),
            (one, {"units": ["x"]}),
            (one, {"hosts": ["kubernetes.default.svc"]}),
            (one, {"usages": [*USAGES, "server auth"]}),
            (one, {"signer": SIGNER}),
        )
    ]
    name, key = await ask(hub, one, one, agent.name, **subject)
    user = {"client-certificate-data": await certificate_of(hub, name), "client-key-data": key}
    assert await can_read(hub, user, one, ten, "default") == [True, False, False]

    async def told():
        return len(await hub.events(one, "RequestNotAnswered"))

    await eventually(told, len(wrong))
    assert [(await hub.client.get(names.CSR, name))["status"] for name, _ in wrong] == [{}] * len(wrong)


async def test_an_approval_check_can_leave_a_request_to_a_person_and_its_failure_is_reported(hub):
    answers = [False]
    hub.start(agent := Fixed(registration=Registration(approve=lambda *_: answers[0])))
    cluster = await hub.enable(agent)
    name, _ = await ask(hub, cluster, cluster, agent.name, **await subject_of(hub, agent, cluster))
    assert "has not returned True" in (await eventually(lambda: hub.events(cluster, "RequestNotAnswered")))[0]
    answers.clear()
    await hub.render(agent)
    await hub.says(agent, cluster, "RegistrationApplied", "False", "CertificateFailed", "IndexError")
    assert (await hub.client.get(names.CSR, name))["status"] == {}
    answers.append(True)
    assert await certificate_of(hub, name)


@pytest.mark.parametrize(
    "key",
    [ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 2048)],
    ids=["ecdsa", "rsa"],
)
async def test_a_custom_signer_signs_just_the_names_of_the_registration(hub, key):
    now, issuer = datetime.now(UTC), x509.Name.from_rfc4514_string("CN=metrics")
    own = x509.CertificateBuilder(issuer, issuer, key.public_key(), 1, now, now + timedelta(days=2)).sign(
        key, hashes.SHA256()
    )
    pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    configurations = [KubeClient(), CustomSigner(SIGNER, user="scraper", organization_units=["metrics"])]
    registration = Registration(
        configurations=configurations, sign=CertificateAuthority(own.public_bytes(PEM), pem)
    )
    hub.start(agent := Fixed(registration=registration))
    cluster = await hub.enable(agent)
    subject = await subject_of(hub, agent, cluster, "customSigner")
    asked = {"groups": subject["groups"], "units": subject["organizationUnits"], "signer": SIGNER}

    forged, _ = await ask(hub, cluster, cluster, agent.name, "admin", **asked)
    approval = {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}
    await hub.client.patch(names.CSR, forged, "", approval, "approval")
    name, _ = await ask(hub, cluster, cluster, agent.name, "scraper", **asked, expirationSeconds=3600)
    issued = x509.load_pem_x509_certificate(await certificate_of(hub, name))
    issued.verify_directly_issued_by(own)
    assert issued.subject.rfc4514_string() == f"CN=scraper,OU=metrics,O={subject['groups'][0]}"
    assert timedelta(minutes=59) < issued.not_valid_after_utc - now < timedelta(minutes=62)
    assert "certificate" not in (await hub.client.get(names.CSR, forged))["status"]


async def test_in_token_mode_the_account_that_is_bound_is_worked_out_and_not_read_from_the_status(hub):
    hub.start(agent := Fixed(registration=Registration(permissions=READ)))
    cluster, other = await hub.enable(agent), await hub.enable(agent)
    await subject_of(hub, agent, cluster)
    claimed = [
        {
            "type": "kubeClient",
            "kubeClient": {"driver": "token", "subject": {"user": f"system:serviceaccount:{other}:x"}},
        }
    ]
    await hub.set_status(agent, cluster, lambda _: {"registrations": claimed})
    users = []
    for namespace, account in ((cluster, f"{agent.name}-agent"), (other, "x")):
        await hub.client.create(SERVICE_ACCOUNT.new(account, namespace))
        users.append({"token": await hub.plane.token(namespace, account)})
    await eventually(lambda: can_read(hub, users[0], cluster, other), [True, False])
    assert await can_read(hub, users[1], cluster) == [False]
    assert (await hub.status(agent, cluster))["registrations"] == claimed


async def test_rights_follow_the_callback_and_a_role_that_is_not_ours_is_left_alone(hub):
    rules = list(READ)
    agent, cluster = Fixed(registration=Registration(permissions=lambda *_: rules)), await hub.cluster()
    name, failed = (
        f"open-cluster-management:{agent.name}:agent",
        ("RegistrationApplied", "False", "SetPermissionFailed"),
    )
    await hub.client.create(names.ROLE.new(name, cluster))
    hub.start(agent)
    await hub.says(agent, await hub.enable(agent, cluster), *failed, "is not this add-on's")
    await hub.holds(agent, cluster, {"deploy-0": ["a"]})
    await hub.client.delete(names.ROLE, name, cluster)
    await hub.says(agent, cluster, *APPLIED)

    rules.append({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})
    await hub.render(agent)
    await hub.says(agent, cluster, *failed, "not currently held")
    assert (await hub.client.get(names.ROLE, name, cluster))["rules"] == READ
    rules.clear()
    await hub.says(agent, cluster, *APPLIED)
    assert await hub.client.items(names.ROLE_BINDING, cluster) == []
