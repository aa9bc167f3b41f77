import pytest

from tests.cluster.manifests import find_kubectl


@pytest.fixture(scope="package", autouse=True)
def _kubectl():
    if not find_kubectl():
        pytest.skip("kubectl is not installed")
