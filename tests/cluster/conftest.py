import pytest

from tests.cluster.manifests import find_kubectl


@pytest.fixture(scope="session")
def kubectl():
    if not find_kubectl():
        pytest.skip("kubectl is not installed")
