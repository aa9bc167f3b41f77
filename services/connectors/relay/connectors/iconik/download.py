from relay.connectors.iconik import library, storage
from relay.connectors.iconik.api import Api, Json, StepApi
from relay.connectors.transfer.receiving import Remote, receive
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.types.delivery import Downloaded
from relay.shared.steps.types.iconik import Download


async def download_file(api: StepApi, settings: Download) -> Downloaded:
    asset_id = settings.asset_id
    await library.read_asset(api, asset_id)
    files = await closed_files(api, asset_id, await formats_named(api, asset_id, settings.format))
    if not files:
        raise StepFailed(ErrorKind.NOT_FOUND, f"Asset {asset_id} has no finished {settings.format} file.")
    file = files[0]
    if sum(each.get("file_set_id") == file.get("file_set_id") for each in files) > 1:
        message = f"The {settings.format} of asset {asset_id} is several files, and this step fetches one."
        raise StepFailed(ErrorKind.INVALID_REQUEST, message)
    stored = storage.StoredFile(api, file_path(asset_id, file["id"]))
    return await receive(
        api.step,
        api.recovery,
        Remote(location(asset_id, file_name(file)), file_name(file), int(file.get("size") or 0) or None),
        settings.to,
        settings.if_exists,
        lambda sink: stored.fetch(sink.offset, sink.write),
    )


async def formats_named(api: Api, asset_id: str, name: str) -> list[str]:
    """Their ids, newest first: each version of an asset has its own."""
    formats = [each for each in await api.of_asset(asset_id, "formats") if not library.is_deleted(each)]
    formats.sort(key=lambda each: each.get("date_created") or "", reverse=True)
    return [each["id"] for each in formats if str(each.get("name")).upper() == name.upper()]


async def closed_files(api: Api, asset_id: str, format_ids: list[str]) -> list[Json]:
    """In the order of the formats, and a copy in the cloud before one on the premises."""
    files = await api.of_asset(asset_id, "files") if format_ids else []
    closed = [
        each for each in files if each.get("status") == "CLOSED" and each.get("format_id") in format_ids
    ]
    return sorted(
        closed, key=lambda each: (format_ids.index(each["format_id"]), each.get("storage_method") == "FILE")
    )


def file_name(file: Json) -> str:
    return str(file.get("original_name") or file.get("name") or file["id"])


def file_path(asset_id: str, file_id: str) -> str:
    return f"files/v1/assets/{asset_id}/files/{file_id}"


def location(asset_id: str, name: str) -> str:
    return f"iconik://{asset_id}/{name}"
