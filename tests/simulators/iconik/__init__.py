"""A stand-in for the Iconik REST API and the cloud storage behind it.

with IconikSimulator() as iconik:
    view = iconik.add_view("Delivery", ["Client", "Status"])
    asset = iconik.add_asset("Interview", content=b"...", metadata={"Client": "Acme"})
    iconik.fail("POST", "/API/assets/v1/assets/", Reply(502, after=True))
    ...  # point a client at iconik.url with iconik.credential
    assert len(iconik.applied("POST", "/API/assets/v1/assets/")) == 1

`python -m tests.simulators.iconik` serves one with sample content.
"""

from tests.simulators.iconik.simulator import IconikSimulator
from tests.simulators.iconik.state import Switches

__all__ = ["IconikSimulator", "Switches"]
