"""Assets, collections and segments."""

from tests.simulators.iconik.api import Endpoints, Refusal, find
from tests.simulators.iconik.callbacks import notify
from tests.simulators.iconik.state import USER_ID

endpoint = Endpoints()
ASSET = "assets/v1/assets/{asset_id}/"
COLLECTION = "assets/v1/collections/{collection_id}/"
ASSET_TYPES = ("ASSET", "SEQUENCE", "NLE_PROJECT", "PLACEHOLDER", "CUSTOM", "LINK", "SUBCLIP")
SEGMENT_TYPES = ("COMMENT", "MARKER", "QC", "GENERIC", "TAG", "TRANSCRIPTION", "SCENE", "PERSON")
SEGMENT_FIELDS = (
    "segment_type",
    "segment_text",
    "time_start_milliseconds",
    "time_end_milliseconds",
    "parent_id",
    "external_id",
    "version_id",
)


def asset_of(call, asset_id):
    asset = find(call.tenant.assets, asset_id, "Asset")
    if asset["status"] == "DELETED" and call.tenant.switches.deleted_asset_is_404:
        raise Refusal(404, "Asset does not exist")
    return asset


@endpoint("POST", "assets/v1/assets/", "can_create_assets", status=201)
def create_asset(call):
    call.require("title", type=ASSET_TYPES)
    collection = call.body.get("collection_id") if call.flag("assign_to_collection") else None
    if collection:
        find(call.tenant.collections, collection, "Collection")
    asset = call.tenant.add_asset(
        collection=collection, **call.given("title", "type", "external_id", "category")
    )
    notify(call.tenant, "assets", "entity", "create", asset)
    return asset


@endpoint("GET", "assets/v1/assets/", "can_read_assets")
def list_assets(call):
    return call.page(call.tenant.assets.values())


@endpoint("GET", ASSET, "can_read_assets")
def get_asset(call, asset_id):
    asset = asset_of(call, asset_id)
    if call.flag("include_collections"):
        return {**asset, "in_collections": call.tenant.parents(asset_id)}
    return asset


@endpoint("PATCH", ASSET, "can_write_assets")
def change_asset(call, asset_id):
    call.require(type=ASSET_TYPES)
    asset = call.tenant.change(asset_of(call, asset_id), call.body)
    notify(call.tenant, "assets", "entity", "update", asset)
    return asset


@endpoint("DELETE", ASSET, "can_write_assets")
def delete_asset(call, asset_id):
    asset = call.tenant.change(asset_of(call, asset_id), {"status": "DELETED"})
    notify(call.tenant, "assets", "entity", "delete", asset)


@endpoint("POST", "assets/v1/collections/", "can_create_collections", status=201)
def create_collection(call):
    call.require("title")
    if call.body.get("parent_id"):
        find(call.tenant.collections, call.body["parent_id"], "Parent collection")
    collection = call.tenant.add_collection(**call.given("title", "parent_id", "external_id"))
    notify(call.tenant, "collections", "entity", "create", collection)
    return collection


@endpoint("GET", COLLECTION, "can_read_collections")
def get_collection(call, collection_id):
    return find(call.tenant.collections, collection_id, "Collection")


@endpoint("PATCH", COLLECTION, "can_write_collections")
def change_collection(call, collection_id):
    return call.tenant.change(get_collection(call, collection_id), call.body)


@endpoint("POST", COLLECTION + "contents/", "can_write_collections", status=201)
def add_member(call, collection_id):
    tenant, collection = call.tenant, get_collection(call, collection_id)
    call.require("object_id", "object_type", object_type=("assets", "collections"))
    member = find(getattr(tenant, call.body["object_type"]), call.body["object_id"], "Object")
    if collection_id in tenant.parents(member["id"]) and tenant.switches.second_membership_status != 201:
        raise Refusal(tenant.switches.second_membership_status, "Object is already in the collection")
    tenant.add_member(collection_id, member["id"])
    notify(tenant, "collections", "contents", "create", collection)
    added = call.given("object_id", "object_type")
    return {"collection_id": collection_id, **added, "date_created": tenant.timestamp()}


@endpoint("GET", COLLECTION + "contents/", "can_read_collections")
def list_members(call, collection_id):
    get_collection(call, collection_id)
    members = call.tenant.members.get(collection_id, {})
    types = call.query.get("object_types", "assets,collections").split(",")
    ids = call.query["object_ids"].split(",") if "object_ids" in call.query else members
    return call.page(call.tenant.object(key) for key, kind in members.items() if kind in types and key in ids)


@endpoint("DELETE", COLLECTION + "contents/{object_type}/{object_id}/", "can_write_collections")
def remove_member(call, collection_id, object_type, object_id):
    members = call.tenant.members.get(collection_id, {})
    if members.get(object_id) != object_type:
        raise Refusal(404, "Object is not in the collection")
    del members[object_id]
    call.tenant.reindex(object_id)


@endpoint("POST", ASSET + "segments/", "can_create_segments", status=201)
def create_segment(call, asset_id):
    asset_of(call, asset_id)
    call.require("segment_type", segment_type=SEGMENT_TYPES)
    fields = {name: call.body.get(name) for name in SEGMENT_FIELDS}
    return call.tenant.insert(call.tenant.segments, {**fields, "asset_id": asset_id, "user_id": USER_ID})


@endpoint("GET", ASSET + "segments/", "can_read_segments")
def list_segments(call, asset_id):
    asset_of(call, asset_id)
    segments = [item for item in call.tenant.segments.values() if item["asset_id"] == asset_id]
    if call.flag("include_users"):
        segments = [{**item, "user_info": call.tenant.users.get(item["user_id"])} for item in segments]
    return call.page(call.filtered(segments, "segment_type"))


@endpoint("GET", ASSET + "segments/{segment_id}/", "can_read_segments")
def get_segment(call, asset_id, segment_id):
    return find(call.tenant.segments, segment_id, "Segment", asset_id=asset_id)


@endpoint("PUT", ASSET + "segments/{segment_id}/", "can_create_segments")
@endpoint("PATCH", ASSET + "segments/{segment_id}/", "can_create_segments")
def change_segment(call, asset_id, segment_id):
    return call.tenant.change(get_segment(call, asset_id, segment_id), call.given(*SEGMENT_FIELDS))


@endpoint("DELETE", ASSET + "segments/{segment_id}/", "can_create_segments")
def delete_segment(call, asset_id, segment_id):
    del call.tenant.segments[get_segment(call, asset_id, segment_id)["id"]]
