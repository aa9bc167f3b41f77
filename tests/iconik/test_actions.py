"""Each action, under each way that the real service may behave where it is not documented."""

import grpc
import pytest

from relay.api.v1 import iconik_pb2, iconik_pb2_grpc
from tests.delivery.steps import chain, clip, error, outputs, step
from tests.harness import workflow
from tests.iconik.conftest import CONNECTIONS
from tests.simulators.iconik.samples import ASSET_ID, COLLECTION_ID, VIEW_ID
from tests.simulators.server import Reply

NOBODY = "5e1f0a9c-0000-11f0-8000-00000000dead"
PAGING = [{}, {"page_counts": False}, {"page_counts": False, "past_last_page_is_404": True}]


async def test_get_asset_publishes_named_values(run):
    read = outputs(await run("get_asset", asset_id=f" {ASSET_ID.upper()} ", view_id=VIEW_ID))
    assert (read["asset"]["title"], read["asset"]["external_id"]) == ("Opening titles", "")
    assert read["collection_ids"] == [COLLECTION_ID]
    assert read["fields"] == {
        "Client": "Harbour Films",
        "Status": "Approved",
        "Tags": ["graphics", "titles"],
        "ArchiveKey": "",
    }


@pytest.mark.parametrize("nulls", [False, True])
async def test_an_asset_with_no_values_in_a_view_gives_empty_fields(run, iconik, nulls):
    iconik.switches.empty_fields_are_null = nulls
    empty = {"Client": "", "Status": "", "Tags": [], "ArchiveKey": ""}
    for metadata in ({}, {"Client": "Acme"}):
        asset = iconik.add_asset("New", metadata=metadata)
        job = await run("get_metadata", asset_id=asset["id"], view_id=VIEW_ID)
        assert outputs(job)["fields"] == empty | metadata


@pytest.mark.parametrize("ids", [(NOBODY, VIEW_ID), (ASSET_ID, NOBODY)])
async def test_a_wrong_id_is_not_taken_for_empty_fields(run, ids):
    failure = error(await run("get_metadata", asset_id=ids[0], view_id=ids[1]))
    assert failure.kind == "not_found" and NOBODY in failure.message


@pytest.mark.parametrize("is_404", [False, True])
async def test_a_deleted_asset_is_not_found(run, iconik, is_404):
    iconik.switches.deleted_asset_is_404 = is_404
    asset = iconik.add_asset("Gone", status="DELETED")
    assert error(await run("get_asset", asset_id=asset["id"])).kind == "not_found"


async def test_a_value_that_is_no_id_never_reaches_a_path(run, iconik):
    job = await run.steps(
        {"it": step("iconik.get_asset", asset_id="${trigger.payload.id}")}, {"id": "../users"}
    )
    assert error(job).kind == "configuration"
    assert not iconik.requests


@pytest.mark.parametrize("drops_duplicates", [False, True])
async def test_update_metadata_writes_only_the_picked_fields(run, iconik, drops_duplicates):
    iconik.switches.append_drops_duplicates = drops_duplicates
    place = {"asset_id": ASSET_ID, "view_id": VIEW_ID}
    job = await run.steps(
        chain(
            replace=step("iconik.update_metadata", fields={"Status": None, "ArchiveKey": 0}, **place),
            append=step(
                "iconik.update_metadata", fields={"Tags": "né", "Client": ""}, mode="append", **place
            ),
        )
    )
    assert outputs(job, "append")["updated"] == ["Tags"]
    assert iconik.values[ASSET_ID] == {
        "Client": ["Harbour Films"],
        "Status": [],
        "Tags": ["graphics", "titles", "né"],
        "ArchiveKey": [0],
    }


async def test_a_refused_field_is_named(run):
    failure = error(
        await run("update_metadata", asset_id=ASSET_ID, view_id=VIEW_ID, fields={"Colour": "red"})
    )
    assert failure.kind == "invalid_request" and "Colour: The view has no such field" in failure.message


async def test_search_reads_all_pages_and_says_when_it_cut_the_list(run, iconik):
    iconik.switches.largest_page = 4
    same_instant = {"date_created": "2026-01-05T09:30:00.123456+00:00"}
    ids = {iconik.add_asset(f"Take {n}", metadata={"Client": "Acme"}, **same_instant)["id"] for n in range(9)}
    whole = outputs(await run("search", fields={"Client": "Acme"}, limit=9))
    assert (set(whole["asset_ids"]), whole["truncated"]) == (ids, False)
    job = await run("search", query="take", limit=8)
    assert (outputs(job)["count"], outputs(job)["truncated"]) == (8, True)
    assert "cut at 8" in job.step["it"].logs[0].message


@pytest.mark.parametrize("action", ["search", "list_collection", "expand_selection"])
async def test_a_listing_with_no_limit_fails_where_it_would_be_cut(run, iconik, monkeypatch, action):
    for number in range(4):
        iconik.add_asset(f"More {number}", collection=COLLECTION_ID)
    where = (
        {"collection_ids": [COLLECTION_ID]}
        if action == "expand_selection"
        else {"collection_id": COLLECTION_ID}
    )
    assert not outputs(await run(action, **where))["truncated"]
    monkeypatch.setattr("relay.connectors.iconik.library.MAX_LIMIT", 4)
    assert error(await run(action, **where)).kind == "invalid_request"


async def test_search_looks_in_a_collection_at_any_depth_and_by_external_id(run, iconik):
    wanted = iconik.add_asset("Outside", external_id="tape-7")
    assert outputs(await run("search", collection_id=COLLECTION_ID))["count"] == 4
    assert outputs(await run("search", external_id="tape-7"))["asset_ids"] == [wanted["id"]]
    assert outputs(await run("search", external_id=""))["count"] == 0


@pytest.mark.parametrize("reading", PAGING)
async def test_list_collection_reads_all_pages(run, iconik, reading):
    vars(iconik.switches).update(reading, largest_page=2)
    for number in range(4):
        iconik.add_asset(f"More {number}", collection=COLLECTION_ID)
    listed = outputs(await run("list_collection", collection_id=COLLECTION_ID, limit=5))
    assert (listed["count"], listed["truncated"]) == (5, False)
    assert [each["title"] for each in listed["collections"]] == ["Rushes"]
    cut = outputs(await run("list_collection", collection_id=COLLECTION_ID, recursive=True, limit=7))
    assert (cut["count"], cut["truncated"]) == (7, True)


async def test_expand_selection_gives_each_asset_once_even_from_collections_inside_themselves(run, iconik):
    rushes = next(key for key, each in iconik.collections.items() if each["title"] == "Rushes")
    iconik.add_member(rushes, COLLECTION_ID)
    loose = iconik.add_asset("Loose")["id"]
    click = {"asset_ids": [loose, ASSET_ID], "collection_ids": [COLLECTION_ID], "saved_search_ids": None}
    job = await run.steps({"it": step("iconik.expand_selection", selection="${trigger.payload}")}, click)
    assert sorted(outputs(job)["asset_ids"]) == sorted(iconik.assets)


@pytest.mark.parametrize("second_status", [201, 400, 409])
async def test_an_asset_is_created_filed_and_commented_on(run, iconik, second_status):
    iconik.switches.second_membership_status = second_status
    asset, folder = "${steps.asset.asset_id}", "${steps.folder.collection_id}"
    job = await run.steps(
        chain(
            folder=step("iconik.create_collection", title="News", parent_id=COLLECTION_ID),
            asset=step("iconik.create_asset", title='It\'s "live"', collection_id=folder, external_id="x1"),
            again=step("iconik.add_to_collection", asset_id=asset, collection_id=folder),
            other=step("iconik.add_to_collection", asset_id=asset, collection_id=COLLECTION_ID),
            note=step("iconik.add_comment", asset_id=asset, text="Too dark", start=1.5, end="3s"),
        )
    )
    made = iconik.assets[outputs(job, "asset")["asset_id"]]
    assert (made["title"], made["external_id"]) == ('It\'s "live"', "x1")
    assert set(iconik.parents(made["id"])) == {COLLECTION_ID, outputs(job, "folder")["collection_id"]}
    assert (outputs(job, "again")["added"], outputs(job, "other")["added"]) == (False, True)
    comment = iconik.segments[outputs(job, "note")["comment_id"]]
    assert (comment["time_start_milliseconds"], comment["time_end_milliseconds"]) == (1500, 3000)
    assert all(request.notes.get("slash", True) for request in iconik.requests)


async def test_a_rehearsal_reads_for_real_and_writes_nothing(run, iconik, tmp_path):
    steps = chain(
        report=step("iconik.report_job"),
        read=step("iconik.get_asset", asset_id=ASSET_ID),
        up=step("iconik.upload"),
        mark=step(
            "iconik.update_metadata", asset_id="${steps.up.asset_id}", view_id=VIEW_ID, fields={"A": 1}
        ),
        down=step("iconik.download", asset_id=ASSET_ID, to=f"{tmp_path}/out/"),
    )
    job = await run.node.rehearse(workflow(steps, connections=CONNECTIONS), item=clip(tmp_path / "a.mov"))
    assert outputs(job, "read")["asset"]["title"] == "Opening titles"
    assert {job.step[slug].status for slug in steps if slug != "read"} == {"rehearsed"}
    assert {request.method for request in iconik.requests} == {"GET"}
    assert not (tmp_path / "out").exists()


async def test_verify_makes_one_harmless_call_and_says_what_is_wrong(run, iconik):
    async def verified():
        return (await run.node.call("VerifyCredential", id="iconik")).credential

    await run.connect(iconik, url=f"{iconik.url}/API/")
    assert "Sample Editor" in (await verified()).state_message
    assert [request.method for request in iconik.requests] == ["GET"]
    iconik.fail("GET", "*", Reply(200, "<html>A sign-in page</html>"))
    assert "not Iconik's" in (await verified()).state_message
    iconik.switches.token_revoked = True
    refused = await verified()
    assert refused.state == "failed" and "did not accept" in refused.state_message


async def test_the_field_picker_lists_views_with_their_fields(run):
    (view,) = (await run.node.call("ListIconikViews", credential="iconik")).views
    assert [(field.name, field.multi_value) for field in view.fields][1:3] == [
        ("Status", False),
        ("Tags", True),
    ]
    assert "Approved" in view.fields[1].choices
    with pytest.raises(grpc.aio.AioRpcError, match="no credential 'other'"):
        await run.node.call("ListIconikViews", credential="other")


@pytest.fixture
def service(node):
    return iconik_pb2_grpc.IconikServiceStub(node.node.services["trigger"].host.channel("connectors"))


async def test_a_user_name_falls_back_to_the_id(run, iconik, service):
    async def name(user_id):
        request = iconik_pb2.GetIconikUserNameRequest(credential="iconik", user_id=user_id)
        return (await service.GetIconikUserName(request)).name

    iconik.switches.missing_roles = {"can_read_users"}
    assert await name(iconik.user_id) == "Sample Editor"
    assert await name(NOBODY) == NOBODY
    other = iconik.add_user("Other")["id"]
    iconik.fail("GET", "*", Reply(503))
    assert await name(other) == other


async def test_registering_again_after_a_lost_answer_doubles_no_custom_action(run, iconik, service):
    iconik.switches.app_id_breaks_registration = True
    request = iconik_pb2.RegisterCustomActionsRequest(
        credential="iconik", title="Archive", url="http://127.0.0.1:1/click", contexts=["ASSET", "BULK"]
    )
    iconik.fail("POST", "*/custom_actions/*", Reply(502, after=True))
    with pytest.raises(grpc.aio.AioRpcError, match="may exist now"):
        await service.RegisterCustomActions(request)
    registered = await service.RegisterCustomActions(request)
    assert sorted(registered.action_ids) == sorted(iconik.custom_actions)
    assert len(iconik.custom_actions) == 2
