from typing import Any

from relay.connectors.iconik import library
from relay.connectors.iconik.api import PAGE_SIZE, Call, Json, StepApi, as_id, objects
from relay.connectors.iconik.download import download_file
from relay.connectors.iconik.library import Listing, given
from relay.connectors.iconik.subject import Iconik
from relay.connectors.iconik.upload import Upload
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.types import iconik as declared
from relay.shared.steps.types.delivery import Downloaded


@runs(declared.GET_ASSET)
async def get_asset(settings: declared.GetAsset, step: RemoteStep) -> declared.AssetRead:
    api = await StepApi.of(step, settings)
    asset = await library.read_asset(api, settings.asset_id)
    return declared.AssetRead(
        asset=library.asset_of(asset),
        collection_ids=asset.get("in_collections") or [],
        fields=await library.read_fields(api, settings.asset_id, settings.view_id)
        if settings.view_id
        else {},
    )


@runs(declared.GET_METADATA)
async def get_metadata(settings: declared.GetMetadata, step: RemoteStep) -> declared.Metadata:
    api = await StepApi.of(step, settings)
    await library.read_asset(api, settings.asset_id)
    return declared.Metadata(fields=await library.read_fields(api, settings.asset_id, settings.view_id))


@runs(declared.UPDATE_METADATA)
async def update_metadata(settings: declared.UpdateMetadata, step: RemoteStep) -> declared.MetadataUpdated:
    api = await StepApi.of(step, settings)
    asset_id, view_id = settings.asset_id, settings.view_id
    mode = "append" if settings.mode == "append" else "overwrite"
    changes = {
        name: {"field_values": [{"value": each} for each in values], "mode": mode}
        for name, value in settings.fields.items()
        if (values := _values(value)) or mode == "overwrite"
    }
    if changes:
        path = f"metadata/v1/assets/{asset_id}/views/{view_id}"
        await api.write(
            "update_metadata",
            f"Writing {', '.join(changes)} on Iconik asset {asset_id}",
            Call("PUT", path, f"asset {asset_id}, or no view {view_id}", body={"metadata_values": changes}),
            "Open the asset in Iconik and look at those fields.",
        )
    return declared.MetadataUpdated(asset_id=asset_id, updated=list(changes))


def _values(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if each not in (None, "")]


@runs(declared.SEARCH)
async def search(settings: declared.Search, step: RemoteStep) -> declared.Assets:
    api = await StepApi.of(step, settings)
    listing = Listing(api, settings.limit)
    size = min(listing.limit + 1, PAGE_SIZE)
    query = {"per_page": size, "generate_signed_url": "false", "save_search_history": "false"}
    body = {
        "doc_types": ["assets"],
        "query": settings.query,
        "filter": _search_filter(settings),
        # The id keeps the cursor from skipping assets that were made in the same instant.
        "sort": [{"name": "date_created", "order": "asc"}, {"name": "id", "order": "asc"}],
    }
    while not listing.truncated:
        hits = objects(
            await api.read(Call("POST", "search/v1/search", query=query, body=body | listing.place))
        )
        if not hits:
            break
        if hits[-1].get("_sort") in (None, [], listing.place.get("search_after")):
            raise StepFailed(ErrorKind.BAD_RESPONSE, "Iconik's search gave no way to reach its next page.")
        for hit in hits:
            listing.add(hit)
        listing.place["search_after"] = hits[-1]["_sort"]
    return declared.Assets(**listing.outputs())


def _search_filter(settings: declared.Search) -> Json:
    terms: list[Json] = [{"name": "status", "value": "ACTIVE"}]
    for name, value in (
        ("ancestor_collections", settings.collection_id),
        ("external_id", settings.external_id),
    ):
        if value is not None:
            terms.append({"name": name, "value_in": [value]})
    for name, value in settings.fields.items():
        values = [str(each).lower() if isinstance(each, bool) else str(each) for each in _values(value)]
        terms.append({"name": f"metadata.{name}", **({"value_in": values} if values else {"missing": True})})
    further = [{"operator": "AND"} | settings.filter] if settings.filter else []
    return {"operator": "AND", "terms": terms, "filters": further}


@runs(declared.LIST_COLLECTION)
async def list_collection(settings: declared.ListCollection, step: RemoteStep) -> declared.Contents:
    api = await StepApi.of(step, settings)
    listing = Listing(api, settings.limit)
    await listing.add_collections([settings.collection_id], settings.recursive)
    return declared.Contents(**listing.outputs(), collections=list(listing.collections.values()))


@runs(declared.EXPAND_SELECTION)
async def expand_selection(settings: declared.ExpandSelection, step: RemoteStep) -> declared.Assets:
    click = settings.selection or {}
    if not {"asset_ids", "collection_ids"} & {*click, *settings.model_fields_set}:
        raise StepFailed(
            ErrorKind.CONFIGURATION,
            "Nothing is selected. Set selection to a click, such as trigger.iconik.payload, or give ids.",
        )
    if click.get("saved_search_ids"):
        raise StepFailed(
            ErrorKind.INVALID_REQUEST,
            "The click includes a saved search, which Relay cannot expand. Select assets or collections.",
        )
    asset_ids = [*_clicked(click, "asset_ids"), *settings.asset_ids]
    collection_ids = [*_clicked(click, "collection_ids"), *settings.collection_ids]
    api = await StepApi.of(step, settings)
    listing = Listing(api, settings.limit)
    for asset_id in list(dict.fromkeys(asset_ids))[: listing.limit + 1]:
        if asset_id not in listing.assets:
            listing.add(await library.read_asset(api, asset_id) | {"id": asset_id})
    await listing.add_collections(collection_ids, recursive=True)
    return declared.Assets(**listing.outputs())


def _clicked(click: Json, name: str) -> list[str]:
    ids = click.get(name) or []
    if not isinstance(ids, list) or not all(map(as_id, ids)):
        raise StepFailed(ErrorKind.CONFIGURATION, f"selection.{name}: should be a list of Iconik ids.")
    return list(map(as_id, ids))


@runs(declared.CREATE_ASSET)
async def create_asset(settings: declared.CreateAsset, step: RemoteStep) -> declared.AssetCreated:
    api = await StepApi.of(step, settings)
    more = settings.model_dump(include={"type", "external_id", "category"})
    asset_id = await library.create_asset(api, settings.title, settings.collection_id, **more)
    return declared.AssetCreated(asset_id=asset_id)


@runs(declared.CREATE_COLLECTION)
async def create_collection(
    settings: declared.CreateCollection, step: RemoteStep
) -> declared.CollectionCreated:
    api = await StepApi.of(step, settings)
    body = {"title": settings.title, **given(parent_id=settings.parent_id, external_id=settings.external_id)}
    collection_id = await api.create(
        "create_collection",
        f"Creating the Iconik collection '{settings.title}'",
        Call("POST", "assets/v1/collections", f"collection {settings.parent_id}", body=body),
        f"Search Iconik for '{settings.title}'. A new collection can take a moment to show up.",
        needs="collection_id",
    )
    return declared.CollectionCreated(collection_id=collection_id)


@runs(declared.ADD_TO_COLLECTION)
async def add_to_collection(settings: declared.AddToCollection, step: RemoteStep) -> declared.Added:
    api = await StepApi.of(step, settings)
    return declared.Added(
        added=await library.add_to_collection(api, settings.asset_id, settings.collection_id)
    )


@runs(declared.ADD_COMMENT)
async def add_comment(settings: declared.AddComment, step: RemoteStep) -> declared.Commented:
    body: Json = {"segment_type": "COMMENT", "segment_text": settings.text, "external_id": step.key}
    if settings.start is not None or settings.end is not None:
        start = settings.start or 0
        end = start if settings.end is None else settings.end
        if end < start:
            raise StepFailed(ErrorKind.CONFIGURATION, "end: should not come before start.")
        body |= {"time_start_milliseconds": round(start * 1000), "time_end_milliseconds": round(end * 1000)}
    api, asset_id = await StepApi.of(step, settings), settings.asset_id
    call = Call("POST", f"assets/v1/assets/{asset_id}/segments", f"asset {asset_id}", body=body)
    comment_id = await api.create(
        "add_comment",
        f"Commenting on Iconik asset {asset_id}",
        call,
        "Look at the asset's comments in Iconik.",
    )
    if not comment_id:
        # A person saw the comment. Iconik does not show them its id.
        async for comments in api.pages(Call("GET", call.path, call.about, {"segment_type": "COMMENT"})):
            comment_id = next((c["id"] for c in comments if c.get("external_id") == step.key), comment_id)
    return declared.Commented(comment_id=comment_id)


@runs(declared.UPLOAD)
async def upload(settings: declared.Upload, step: RemoteStep) -> declared.Uploaded:
    return await Upload(await StepApi.of(step, settings), settings).run()


@runs(declared.DOWNLOAD)
async def download(settings: declared.Download, step: RemoteStep) -> Downloaded:
    return await download_file(await StepApi.of(step, settings), settings)


@runs(declared.REPORT_JOB)
async def report_job(settings: declared.ReportJob, step: RemoteStep) -> declared.JobReported:
    if step.context.replay:
        step.log("This is a replay, so nothing is reported to Iconik's job list.")
        return declared.JobReported(job_id="")
    api, reports = await StepApi.of(step, settings), step.core.subject(Iconik).reports
    title = settings.title or step.workflow
    body = {
        "title": title,
        "type": "CUSTOM",
        "status": "STARTED",
        "metadata": {"relay_job": step.job_id, "relay_url": step.context.job_url},
        **({"object_type": "assets", "object_id": settings.asset_id} if settings.asset_id else {}),
    }
    await reports.open(step, api.credential.id)
    job_id = await api.create(
        "create_job",
        f"Adding '{title}' to Iconik's job list",
        Call("POST", "jobs/v1/jobs", f"asset {settings.asset_id}", body=body),
        "Look for it in Iconik's job list.",
        needs="job_id",
        then=lambda created: reports.attach(step, as_id(created["id"])),
    )
    await reports.attach(step, job_id)
    return declared.JobReported(job_id=job_id)
