"""No file that a request sends or saves can be one of Relay's own."""

import pytest

from relay.shared import data_folder
from tests.connectors.web import call, ending

GIVEN = "${trigger.payload.path}"
ROUTES = {
    "file": {"file": GIVEN},
    "multipart_files": {"multipart_files": {"media": GIVEN}},
    "save_to": {"save_to": GIVEN, "if_exists": "overwrite"},
}


@pytest.mark.parametrize("route", ROUTES)
async def test_a_payload_cannot_name_the_nodes_key(node, server, tmp_path, route):
    # Paths from a payload are then allowed anywhere but in the data folder.
    await node.settings(storages=[{"name": "all", "path": str(tmp_path.parent)}])
    key = node.data / data_folder.KEYS
    before = key.read_bytes()
    (tmp_path / "link").symlink_to(node.data)
    for path in (key, tmp_path / "link" / key.name):
        step = await call(node, server.url, "POST", payload={"path": str(path)}, **ROUTES[route])
        assert (ending(step), server.requests, key.read_bytes()) == ("permission", [], before)
    (clip := tmp_path / "a.mov").write_text("clip")
    assert (
        ending(await call(node, server.url, "POST", payload={"path": str(clip)}, **ROUTES[route]))
        == "succeeded"
    )
