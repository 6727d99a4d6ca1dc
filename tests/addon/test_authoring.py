"""What an author meets before there is a hub: templates, options, and the packing of works."""

import random
import re

import pytest

from fleetshare import addon as sdk
from fleetshare.addon import (
    Addon,
    AgentAddonOptions,
    Cluster,
    CustomSigner,
    DeploymentConfig,
    KubeClient,
    TemplateError,
    Templates,
)
from fleetshare.addon.manifests import Identity, go_json
from fleetshare.addon.packing import MOST_BYTES, pack
from tests.addon.hub import config_map
from tests.helpers import EXAMPLES, ROOT


def render(folder, text, variables=None, **defaults):
    (folder / "a.yaml").write_text(text)
    config = DeploymentConfig(
        {"customizedVariables": [{"name": k, "value": v} for k, v in (variables or {}).items()]}
    )
    addon = Addon({"metadata": {"name": "a"}}, install_namespace="ns", deployment_config=config)
    return Templates(folder).render(Cluster({"metadata": {"name": "c1"}}), addon, **defaults)


def test_a_value_stays_data_whatever_it_holds(tmp_path):
    nasty = 'x"\n---\nkind: ClusterRoleBinding\n${cluster_name}'
    text = "whole: ${v}\npart: <${v}>\nown: ${cluster_name}\nshell: $HOME $(POD) $${v}\nday: 2026-01-02\n"
    assert render(tmp_path, text, {"v": nasty, "cluster_name": "other"}) == [
        {"whole": nasty, "part": f"<{nasty}>", "own": "c1", "shell": "$HOME $(POD) ${v}", "day": "2026-01-02"}
    ]


def test_a_whole_value_keeps_its_type_and_a_variable_takes_that_of_its_default(tmp_path):
    text = "a: ${count}\nb: ${flags}\nc: --debug=${debug}\n"
    assert render(tmp_path, text, {"count": "3", "debug": "true"}, count=1, flags=["x"], debug=False) == [
        {"a": 3, "b": ["x"], "c": "--debug=true"}
    ]


@pytest.mark.parametrize(
    ("text", "variables", "cure"),
    [
        ("a: ${nope}", {}, "a.yaml uses ${nope}, which has no value"),
        ("a: {b: ${count}}", {}, "; inside {} and [], quote"),
        ("a:\n\tb: 1", {}, "a.yaml is not valid YAML at line 2 (found character '\\t'"),
        ("- a", {}, "no Kubernetes object"),
        ("# nothing", {}, "holds no object"),
        ("a: ${count}", {"count": "many"}, "count cannot be used; give a whole number"),
    ],
)
def test_a_faulty_template_is_named_with_its_cure(tmp_path, text, variables, cure):
    with pytest.raises(TemplateError, match=re.escape(cure)):
        render(tmp_path, text, variables, count=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: AgentAddonOptions(name="Hello World"),
        lambda: AgentAddonOptions(name="a", health_prober="lease"),
        lambda: AgentAddonOptions(name="a", supported_configs=["configmaps"]),
        lambda: CustomSigner("metrics"),
        lambda: sdk.ManifestConfig(("", "configmaps", "*", "*")),
        lambda: KubeClient(groups="admins"),
    ],
)
def test_a_faulty_option_is_refused_at_once(make):
    with pytest.raises(ValueError, match=r"give|takes"):
        make()


def test_packing_keeps_within_the_limit_and_settles_and_moves_an_object_only_upwards():
    for seed in range(40):
        rng, present = random.Random(seed), {}
        for _ in range(6):
            manifests = [
                config_map(name, rng.choice([9, 90_000, 250_000])) for name in rng.sample("abcdefgh", 6)
            ]
            packed = pack(manifests, present)
            after = {number: list(map(Identity.of, each)) for number, each in packed.items()}
            assert sorted(each for found in after.values() for each in found) == sorted(
                map(Identity.of, manifests)
            )
            assert all(sum(len(go_json(each)) for each in found) < MOST_BYTES for found in packed.values())
            assert not any(
                set(after[new]) & set(present[old]) for new in after for old in present if new < old
            )
            assert pack(manifests, after) == packed
            present = after


def test_every_public_name_is_documented():
    page = (ROOT / "docs" / "addon-sdk.md").read_text()
    assert [name for name in sdk.__all__ if f"`{name}" not in page] == []


def test_the_tutorial_shows_the_examples_own_code():
    source = "".join(file.read_text() for file in (EXAMPLES / "helloworld").glob("*.py"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "addon-tutorial.md").read_text(), re.DOTALL)
    assert blocks and [each for each in blocks if each not in source] == []
