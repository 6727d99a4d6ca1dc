"""A test needs a control plane if its fixtures lead to `program_folder`. No other test can start one."""

import pytest

from fleetshare.sandbox import control_plane

_FIXTURE = "program_folder"


def pytest_configure(config):
    config.addinivalue_line("markers", f"control_plane: set on each test that uses {_FIXTURE}")


def pytest_itemcollected(item):
    if _FIXTURE in item.fixturenames:
        item.add_marker("control_plane")


def pytest_collection_modifyitems(items):
    """The others are short and never wait, so at the end they keep every core busy."""
    items.sort(key=lambda item: _FIXTURE not in item.fixturenames)


def _refuse(*_):
    pytest.fail(f"A test that starts a control plane must use the fixture {_FIXTURE}.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Around its fixtures too, of whatever scope."""
    with pytest.MonkeyPatch.context() as patch:
        if _FIXTURE not in item.fixturenames:
            patch.setattr(control_plane, "ControlPlane", _refuse)
        return (yield)


@pytest.fixture(autouse=True)
def _no_programs_for_child_processes(request, monkeypatch):
    if _FIXTURE not in request.fixturenames:
        monkeypatch.setenv("KUBEBUILDER_ASSETS", f"/nothing-without-the-fixture-{_FIXTURE}")
