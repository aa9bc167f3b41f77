"""Storages, formats, file sets and files: the records around an asset's bytes."""

from tests.simulators.iconik.api import Endpoints, Refusal, find
from tests.simulators.iconik.assets import asset_of
from tests.simulators.iconik.storage import B2_TOKEN, signed_url

endpoint = Endpoints()
ASSET = "files/v1/assets/{asset_id}/"
FILE = ASSET + "files/{file_id}/"
FILE_STATUSES = ("OPEN", "GROWING", "AWAITED", "CLOSED", "FAILED", "ARCHIVED", "MISSING", "DELETED")


@endpoint("GET", "files/v1/storages/matching/{purpose}/", "can_read_storages")
def matching_storage(call, purpose):
    return find(
        {item["purpose"]: item for item in reversed(call.tenant.storages.values())}, purpose, "Storage"
    )


@endpoint("GET", "files/v1/storages/{storage_id}/", "can_read_storages")
def get_storage(call, storage_id):
    return find(call.tenant.storages, storage_id, "Storage")


@endpoint("POST", ASSET + "formats/", "can_write_formats", status=201)
def create_format(call, asset_id):
    call.require("name")
    taken = any(item["name"] == call.body["name"] for item in _owned(call, call.tenant.formats, asset_id))
    if taken and call.tenant.switches.second_original_is_refused:
        raise Refusal(400, "The asset already has a format of this name")
    return call.tenant.insert(call.tenant.formats, {**call.body, "asset_id": asset_id, "status": "ACTIVE"})


@endpoint("POST", ASSET + "file_sets/", "can_write_files", status=201)
def create_file_set(call, asset_id):
    call.require("name", "format_id", "base_dir", "component_ids")
    find(call.tenant.formats, call.body["format_id"], "Format", asset_id=asset_id)
    return call.tenant.insert(call.tenant.file_sets, {**call.body, "asset_id": asset_id, "status": "ACTIVE"})


@endpoint("POST", ASSET + "files/", "can_write_files", status=201)
def create_file(call, asset_id):
    call.require("original_name", "directory_path", "type")
    file_set = find(call.tenant.file_sets, call.body.get("file_set_id"), "File set", asset_id=asset_id)
    storage = get_storage(call, call.body.get("storage_id") or file_set.get("storage_id"))
    file = {"name": call.body["original_name"], "size": None, "format_id": file_set["format_id"], **call.body}
    placed = {"asset_id": asset_id, "storage_id": storage["id"], "storage_method": storage["method"]}
    return _with_upload_urls(
        call, call.tenant.insert(call.tenant.files, {**file, **placed, "status": "OPEN"})
    )


@endpoint("GET", ASSET + "formats/", "can_read_formats")
def list_formats(call, asset_id):
    return call.after_last_id(_owned(call, call.tenant.formats, asset_id))


@endpoint("GET", ASSET + "file_sets/", "can_read_files")
def list_file_sets(call, asset_id):
    return call.after_last_id(_owned(call, call.tenant.file_sets, asset_id))


@endpoint("GET", ASSET + "files/", "can_read_files")
def list_files(call, asset_id):
    return call.after_last_id(_owned(call, call.tenant.files, asset_id))


@endpoint("GET", ASSET + "proxies/", "can_read_files")
def list_proxies(call, asset_id):
    return call.after_last_id(_owned(call, call.tenant.proxies, asset_id))


@endpoint("GET", FILE, "can_read_files")
def get_file(call, asset_id, file_id):
    file = _file(call, asset_id, file_id)
    return _with_upload_urls(call, file) if call.flag("generate_signed_post_url") else file


@endpoint("PATCH", FILE, "can_write_files")
def change_file(call, asset_id, file_id):
    call.require(status=FILE_STATUSES)
    file = call.tenant.change(_file(call, asset_id, file_id), call.body)
    if file["status"] == "CLOSED":
        call.tenant.change(asset_of(call, asset_id), {"is_online": True})
    return file


@endpoint("POST", FILE + "keyframes/", "can_create_transcode_jobs")
def start_transcode(call, asset_id, file_id):
    tenant, file = call.tenant, _file(call, asset_id, file_id)
    if call.body.get("priority", 5) > 10:
        raise Refusal(400, {"priority": "Must be at most 10."})
    if tenant.switches.keyframes_ignored:
        return None
    tenant.insert(tenant.proxies, {"asset_id": asset_id, "name": file["name"], "status": "CLOSED"})
    job = {"title": f"Transcode {file['name']}", "type": "TRANSCODE", "status": "FINISHED", "progress": 100}
    return {
        "job_id": tenant.insert(tenant.jobs, {**job, "object_type": "assets", "object_id": asset_id})["id"]
    }


@endpoint("GET", FILE + "download_url/", "can_read_files")
def download_url(call, asset_id, file_id):
    return {"url": signed_url(call.tenant, _file(call, asset_id, file_id)["id"], "download")}


@endpoint("GET", FILE + "multipart_url/part/", "can_write_files")
def part_urls(call, asset_id, file_id):
    upload_id = _upload_id(call, asset_id, file_id)
    return call.page(
        {
            "number": number,
            "url": signed_url(call.tenant, file_id, "part", uploadId=upload_id, partNumber=number),
        }
        for number in range(1, call.number("parts_num", "") + 1)
    )


@endpoint("GET", FILE + "multipart_url/", "can_write_files")
def multipart_urls(call, asset_id, file_id):
    upload_id = _upload_id(call, asset_id, file_id)
    return {
        f"{step}_url": signed_url(call.tenant, file_id, step, uploadId=upload_id)
        for step in ("complete", "abort")
        if call.query.get("type") in (None, f"{step}_url")
    }


def _upload_id(call, asset_id, file_id):
    _file(call, asset_id, file_id)
    if not call.query.get("upload_id"):
        raise Refusal(400, {"upload_id": "Missing data for required field."})
    return call.query["upload_id"]


def _file(call, asset_id, file_id):
    return find(call.tenant.files, file_id, "File", asset_id=asset_id)


def _owned(call, table, asset_id):
    asset_of(call, asset_id)
    return [item for item in table.values() if item["asset_id"] == asset_id]


def _with_upload_urls(call, file):
    method = file["storage_method"]
    in_cloud = method in ("S3", "GCS", "AZURE", "B2")
    return {
        **file,
        "upload_url": signed_url(call.tenant, file["id"], method.lower()) if in_cloud else None,
        "multipart_upload_url": signed_url(call.tenant, file["id"], "start") if method == "S3" else None,
        "upload_method": method,
        "upload_filename": f"{file['id']}/{file['name']}",
        "upload_credentials": {"authorizationToken": B2_TOKEN} if method == "B2" else {},
    }
