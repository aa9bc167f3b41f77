"""The simulator is held to a client that others wrote for the real service, and to its own switches."""

import httpx
import pytest
from pythonik.client import PythonikClient
from pythonik.friendly import Iconik

from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.samples import ASSET_ID, COLLECTION_ID, VIEW_ID, add_samples
from tests.simulators.server import LoopbackServer, Reply


@pytest.fixture
def iconik():
    with IconikSimulator() as simulator:
        add_samples(simulator)
        yield simulator


@pytest.fixture
def pythonik(iconik):
    client = PythonikClient(iconik.app_id, iconik.auth_token, timeout=60, base_url=iconik.url)
    with client.session:
        yield client


@pytest.fixture
def api(iconik):
    headers = {"App-ID": iconik.app_id, "Auth-Token": iconik.auth_token}
    with httpx.Client(base_url=f"{iconik.url}/API/", headers=headers, timeout=60) as client:
        yield client


def data(result, status=200):
    assert result.response.status_code == status, result.response.text
    return result.data


def test_pythonik_files_an_asset_in_a_collection_and_comments_on_it(iconik, pythonik):
    asset = data(pythonik.assets().create({"title": "Interview"}), 201)
    collection = data(pythonik.collections().create({"title": "News", "parent_id": COLLECTION_ID}), 201)
    member = {"object_id": asset.id, "object_type": "assets"}
    data(pythonik.collections().add_content(collection.id, member), 201)
    data(pythonik.assets().partial_update_asset(asset.id, {"title": "Interview, cut"}))
    data(pythonik.assets().create_segment(asset.id, {"segment_type": "COMMENT", "segment_text": "Hi"}), 201)

    assert data(pythonik.assets().get(asset.id)).title == "Interview, cut"
    assert [item["id"] for item in data(pythonik.collections().get_contents(collection.id)).objects] == [
        asset.id
    ]
    assert [item.segment_text for item in data(pythonik.assets().get_segments(asset.id)).objects] == ["Hi"]


def test_pythonik_writes_metadata_and_finds_it_by_search(iconik, pythonik):
    asset_id = iconik.add_asset("Bare")["id"]
    metadata = pythonik.metadata()
    assert [view.name for view in data(metadata.get_views()).objects] == ["Delivery"]
    assert metadata.get_asset_metadata(asset_id, VIEW_ID).response.status_code == 404

    for tag, mode in (("a", "overwrite"), ("b", "append"), ("c", "append"), ("a", "delete")):
        change = {"metadata_values": {"Tags": {"field_values": [{"value": tag}], "mode": mode}}}
        data(metadata.update_asset_metadata(asset_id, VIEW_ID, change))

    values = data(metadata.get_asset_metadata(asset_id, VIEW_ID)).metadata_values.root
    assert [item.value for item in values["Tags"].field_values] == ["b", "c"]
    query = {"filter": {"operator": "AND", "terms": [{"name": "metadata.Tags", "value": "c"}]}}
    assert [hit.id for hit in data(pythonik.search().search(query)).objects] == [asset_id]


def test_pythonik_uploads_a_file_and_the_same_bytes_come_back(iconik, pythonik, api):
    files, asset_id = pythonik.files(), iconik.add_asset("Clip")["id"]
    place = {"storage_id": data(files.get_storage(iconik.storage["id"])).id}
    place["format_id"] = data(files.create_asset_format(asset_id, {"name": "ORIGINAL"}), 201).id
    file_set = {"name": "a.mov", "base_dir": "", "component_ids": [], **place}
    place["file_set_id"] = data(files.create_asset_file_sets(asset_id, file_set), 201).id
    described = {"original_name": "a.mov", "directory_path": "", "type": "FILE", "size": 5, **place}
    file = data(files.create_asset_file(asset_id, described), 201)

    assert api.put(file.upload_url, content=b"bytes").status_code == 400  # carries Iconik's headers
    assert httpx.put(file.upload_url, content=b"bytes").status_code == 200
    data(files.partial_update_asset_file(asset_id, file.id, {"status": "CLOSED"}))
    data(files.create_transcode_job(asset_id, file.id))

    assert [item.status for item in data(files.get_asset_files(asset_id)).objects] == ["CLOSED"]
    url = api.get(f"files/v1/assets/{asset_id}/files/{file.id}/download_url/").json()["url"]
    assert httpx.get(url).content == b"bytes"
    iconik.clock.advance(3601)
    assert httpx.get(url).status_code == 403


def test_pythonik_follows_a_job_to_its_end(iconik, pythonik):
    job = data(pythonik.jobs().create({"title": "Export", "type": "CUSTOM", "status": "STARTED"}), 201)
    ended = data(pythonik.jobs().update(job.id, {"status": "FINISHED"}))
    assert (ended.id, ended.status) == (job.id, "FINISHED")


def test_the_client_generated_from_the_openapi_files_reads_the_simulator(iconik):
    with Iconik(iconik.app_id, iconik.auth_token, base_url=f"{iconik.url}/API") as client:
        assert client.get_asset(ASSET_ID).parsed.title == "Opening titles"
        assert client.get_collection(COLLECTION_ID).parsed.title == "Harbour documentary"
        assert len(client.get_assets(per_page=3, page=2).parsed.objects) == 1


def test_a_wrong_token_or_a_missing_role_is_refused_and_tokens_stay_out_of_the_log(iconik, api):
    assert api.get("users/v1/users/current/", headers={"Auth-Token": "other"}).status_code == 401
    iconik.switches.missing_roles = {"can_search"}
    assert api.post("search/v1/search/", json={}).status_code == 403
    assert api.get("users/v1/users/current").status_code == 200
    assert {request.headers["Auth-Token"] for request in iconik.requests} == {"hidden"}


def test_a_repeated_create_duplicates_and_the_log_tells_which_took_effect(iconik, api):
    iconik.fail("POST", "*/assets/", Reply(429))
    iconik.fail("POST", "*/assets/", Reply(502, "<html>", after=True))
    statuses = [api.post("assets/v1/assets/", json={"title": "Twin"}).status_code for _ in range(3)]
    assert statuses == [429, 502, 201]
    assert [request.status for request in iconik.applied()] == [502, 201]
    assert [asset["title"] for asset in iconik.assets.values()].count("Twin") == 2
    assert api.post("assets/v1/assets/", json={}).json()["errors"].keys() == {"title"}


def test_the_rate_limit_and_the_index_lag_follow_the_clock(iconik, api):
    iconik.switches.rate_limit, iconik.switches.index_lag = (2, 600), 600
    replies = [api.post("search/v1/search/", json={"query": "titles"}) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert replies[0].json()["objects"] == []
    iconik.clock.advance(601)
    assert api.post("search/v1/search/", json={"query": "titles"}).json()["objects"][0]["id"] == ASSET_ID


def test_clicks_carry_the_registered_headers_and_can_arrive_twice(iconik, api):
    with LoopbackServer(None) as receiver:
        receiver.fail("POST", "*", Reply(202), times=None)
        action = {"title": "Export", "url": receiver.url, "context": "BULK", "headers": {"X-Secret": "s"}}
        action_id = api.post("assets/v1/custom_actions/BULK/", json=action).json()["id"]
        iconik.switches.deliver_clicks_twice = True
        assert iconik.click(action_id, asset_ids=[ASSET_ID]) == [202, 202]
    first, second = receiver.requests
    assert first.json() == second.json()
    assert (first.headers["X-Secret"], first.json()["asset_ids"]) == ("s", [ASSET_ID])


def test_it_can_be_seeded_and_reset_over_http(iconik, api):
    asset = httpx.post(f"{iconik.url}/control/add_asset", json={"title": "Seeded"}).json()
    assert api.get(f"assets/v1/assets/{asset['id']}/").status_code == 200
    httpx.post(f"{iconik.url}/control/reset", json={})
    assert api.get(f"assets/v1/assets/{asset['id']}/").status_code == 404
