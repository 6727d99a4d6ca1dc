import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _no_real_cluster(tmp_path_factory):
    """Whatever a test forgets to pass, nothing can find the user's own cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.mktemp("kube") / "absent"))
        patch.setenv("KUBECACHEDIR", str(tmp_path_factory.mktemp("kubectl-cache")))
        patch.setenv("KUBERC", "off")
        for name in list(os.environ):
            if name.startswith("KUBERNETES_") or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        yield
