"""Assets, metadata and collections: the reads and writes that several actions share."""

from collections.abc import Iterable
from typing import Any

from relay.connectors.iconik.api import Api, Call, Json, StepApi, objects
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.types.iconik import MAX_LIMIT, Asset, Collection


def asset_of(found: Json) -> Asset:
    """Iconik sends null for what is not set, and search hits leave some of it out."""
    texts = {name: str(found.get(name) or "") for name in Asset.model_fields}
    return Asset.model_validate(texts | {"is_online": bool(found.get("is_online"))})


def is_deleted(found: Json) -> bool:
    return found.get("status") == "DELETED"


async def read_asset(api: Api, asset_id: str) -> Json:
    query = {"include_collections": "true"}
    asset = await api.read(Call("GET", f"assets/v1/assets/{asset_id}", f"asset {asset_id}", query))
    if is_deleted(asset):
        details = {"iconik": {"status": 404, "errors": []}}
        raise StepFailed(ErrorKind.NOT_FOUND, f"Asset {asset_id} has been deleted in Iconik.", details)
    return asset


def fields_of(view: Json) -> list[Json]:
    """Without the separators that a view has between its fields."""
    return [each for each in view.get("view_fields") or [] if each.get("name") not in (None, "__separator__")]


def takes_several(field: Json) -> bool:
    return bool(field.get("multi")) or field.get("field_type") == "tag_cloud"


async def read_fields(api: Api, asset_id: str, view_id: str) -> dict[str, Any]:
    """Call `read_asset` first: Iconik's 404 for "no values" looks like its 404 for a wrong id."""
    view = await api.read(Call("GET", f"metadata/v1/views/{view_id}", f"metadata view {view_id}"))
    answer = await api.read_or_empty(Call("GET", f"metadata/v1/assets/{asset_id}/views/{view_id}"))
    stored = answer.get("metadata_values") or {}
    fields: dict[str, Any] = {}
    for field in fields_of(view):
        entries = (stored.get(field["name"]) or {}).get("field_values") or []
        values = [entry["value"] for entry in entries if entry.get("value") is not None]
        fields[field["name"]] = values if takes_several(field) or len(values) > 1 else [*values, ""][0]
    return fields


async def create_asset(api: StepApi, title: str, collection_id: str | None, **more: str | None) -> str:
    body = {"title": title, "type": "ASSET", **given(collection_id=collection_id, **more)}
    query = {"assign_to_collection": "true"} if collection_id else {}
    return await api.create(
        "create_asset",
        f"Creating the Iconik asset '{title}'",
        Call("POST", "assets/v1/assets", f"collection {collection_id}", query, body),
        f"Search Iconik for '{title}'. A new asset can take a moment to show up.",
        needs="asset_id",
    )


async def add_to_collection(api: StepApi, asset_id: str, collection_id: str) -> bool:
    """False if it was there already. What Iconik answers to a second addition is not documented."""
    path = f"assets/v1/collections/{collection_id}/contents"

    async def is_member() -> bool:
        page = await api.read_or_empty(Call("GET", path, query={"object_ids": asset_id}))
        return any(member["id"] == asset_id for member in objects(page))

    if await api.decide("was_member", is_member):
        return False
    member = {"object_id": asset_id, "object_type": "assets"}
    await api.write(
        "add_to_collection",
        f"Adding asset {asset_id} to Iconik collection {collection_id}",
        Call("POST", path, f"collection {collection_id}, or no asset {asset_id}", body=member),
        "Open the collection in Iconik and look for the asset.",
    )
    return True


def given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value not in (None, "")}


class Listing:
    """Gathers assets up to a limit. It is `truncated` once one more has been offered."""

    def __init__(self, api: StepApi, limit: int | None) -> None:
        self.assets: dict[str, Asset] = {}
        self.collections: dict[str, Collection] = {}
        self.truncated = False
        self.limit = limit or MAX_LIMIT
        # How far the step has come, as JSON data. With the lists, it outlasts a park.
        self.place: Json = {}
        self._api = api
        self._may_cut = limit is not None
        if kept := api.recovery.keep("listing", self._snapshot):
            assets, collections, self.place = kept
            self.assets = {each["id"]: Asset(**each) for each in assets}
            self.collections = {each["id"]: Collection(**each) for each in collections}

    def add(self, found: Json) -> None:
        if is_deleted(found) or found["id"] in self.assets:
            return
        if len(self.assets) < self.limit:
            self.assets[found["id"]] = asset_of(found)
        else:
            self.truncated = True

    async def add_collections(self, collection_ids: Iterable[str], recursive: bool) -> None:
        # A collection can be in several others, and even inside itself.
        roots = dict.fromkeys(collection_ids)
        order, place = self.place.setdefault("order", list(roots)), self.place
        while place.setdefault("done", 0) < len(order) and not self.truncated:
            for child in await self._add_members(order[place["done"]], place.setdefault("within", {})):
                if child["id"] not in roots and child["id"] not in self.collections:
                    self.collections[child["id"]] = Collection(**child)
                    if recursive:
                        order.append(child["id"])
            place |= {"done": place["done"] + 1, "within": {}}

    async def _add_members(self, collection_id: str, place: Json) -> list[Json]:
        """Returns the collections among them."""
        path = f"assets/v1/collections/{collection_id}/contents"
        call = Call("GET", path, f"collection {collection_id}", {"object_types": "assets,collections"})
        children: list[Json] = place.setdefault("children", [])
        async for members in self._api.pages(call, place):
            for member in members:
                if member.get("object_type") != "collections":
                    self.add(member)
                elif not is_deleted(member):
                    children.append({"id": member["id"], "title": member.get("title") or ""})
            # Iconik's pages end there, so there may be more that nobody can see.
            if len(place["seen"]) >= MAX_LIMIT:
                self.truncated = True
            if self.truncated:
                break
        return children

    def _snapshot(self) -> list[Any]:
        return [
            *([dict(each) for each in listed.values()] for listed in (self.assets, self.collections)),
            self.place,
        ]

    def outputs(self) -> Json:
        assets = list(self.assets.values())
        if self.truncated and not self._may_cut:
            message = (
                f"Relay lists at most {MAX_LIMIT:,} assets. Ask for fewer, or set `limit` to take a part."
            )
            raise StepFailed(ErrorKind.INVALID_REQUEST, message)
        if self.truncated:
            self._api.step.log(
                f"The list was cut at {len(assets):,} assets; `limit` is {self.limit:,}.", "warning"
            )
        ids = list(self.assets)
        return {"assets": assets, "asset_ids": ids, "count": len(ids), "truncated": self.truncated}
