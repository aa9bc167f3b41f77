"""The `/clips`, `/catalogs` and `/fields` endpoints."""

import copy

from tests.simulators.catdv import query, replies
from tests.simulators.catdv.library import ServerException
from tests.simulators.catdv.replies import Answer
from tests.simulators.catdv.sign_in_api import read_json

DEFAULT_TAKE = 50
_OPTIONAL_KEYS = ("notes", "bin", "status", "tape", "in", "out", "duration", "media", "markers")


def _fields_key(request):
    return "userFields" if request.path_params["version"] == 7 else "fields"


def _included(request):
    return set(request.query_params.get("include", "").lower().split(","))


def _with_float_fmt(value):
    if isinstance(value, list):
        return [_with_float_fmt(item) for item in value]
    if isinstance(value, dict):
        return {key: float(item) if key == "fmt" else _with_float_fmt(item) for key, item in value.items()}
    return value


class LibraryApi:
    def __init__(self, simulator):
        self._library, self._switches = simulator.library, simulator.switches
        self._writes = simulator.writes

    async def get_clip(self, request):
        return replies.ok(self._show(self._clip(request), request))

    async def update_clip(self, request):
        values = self._accepted(await read_json(request), request)
        clip = self._clip(request)
        self._require_writable(clip["catalogID"])
        stale = values.get("modifiedDate", clip["modifiedDate"]) != clip["modifiedDate"]
        if stale and self._switches.modified_date_is_checked:
            return replies.failure("MODIFIED", f"Clip was changed {replies.SERVER_WORDS}")
        clip = self._library.update_clip(clip["ID"], values)
        self._writes.append(("PUT", clip["ID"], values))
        return replies.ok(self._show(clip, request) if self._switches.full_put_reply else {"ID": clip["ID"]})

    async def create_clip(self, request):
        values = self._accepted(await read_json(request), request)
        catalog_id = values.get("catalogID")
        if catalog_id not in self._library.catalogs:
            return replies.error(f"Catalog {catalog_id} not found")
        self._require_writable(catalog_id)
        if not self._switches.create_takes_fields:
            values = {key: value for key, value in values.items() if key not in ("fields", "markers")}
        clip = self._library.add_clip(values, catalog_id=catalog_id)
        self._writes.append(("POST", clip["ID"], values))
        return replies.ok(self._show(clip, request))

    async def search(self, request):
        clips = sorted(
            self._library.clips.values(), key=lambda c: c["ID"], reverse=self._switches.newest_first
        )
        if catalog_id := request.query_params.get("catalogID"):
            clips = [clip for clip in clips if str(clip["catalogID"]) == catalog_id]
        else:
            matches, catalogs = self._query(request), self._library.catalogs
            clips = [
                clip
                for clip in clips
                if matches(
                    {"clip": clip, "catalog": catalogs[clip["catalogID"]], "media": clip.get("media", {})}
                )
            ]
        included = _included(request)
        fields = ("clip.fields" if request.path_params["version"] == 9 else "userfields") in included
        found = self._page(clips, request)
        found["items"] = [self._show(c, request, fields, "markers" in included) for c in found["items"]]
        return replies.ok(found)

    async def catalogs(self, request):
        matches = self._query(request)
        return replies.ok([c for c in self._library.catalogs.values() if matches({"catalog": c})])

    async def catalog(self, request):
        catalog = self._library.catalogs.get(request.path_params["id"])
        return replies.ok(catalog) if catalog else self._not_found("Catalog")

    async def fields(self, request):
        definitions = self._library.fields
        if not ({"picklists", "values"} <= _included(request) and self._switches.inline_picklists):
            definitions = [{k: v for k, v in field.items() if k != "picklist"} for field in definitions]
        if self._switches.field_list == "paged":
            return replies.ok(self._page(definitions, request))
        return replies.ok(definitions if self._switches.field_list == "bare" else {"fields": definitions})

    async def picklist(self, request):
        for field in self._library.fields:
            if str(field["ID"]) == request.path_params["id"] and "picklist" in field:
                hidden = () if "values" in _included(request) else ("values",)
                return replies.ok(
                    {key: value for key, value in field["picklist"].items() if key not in hidden}
                )
        return self._not_found("Picklist")

    def _clip(self, request):
        if clip := self._library.clips.get(request.path_params["id"]):
            return clip
        raise Answer(self._not_found("Clip"))

    def _not_found(self, what):
        match self._switches.not_found:
            case "empty":
                return replies.ok()
            case "404":
                return replies.page(404, f"{what} not found {replies.SERVER_WORDS}")
            case "500":
                raise ServerException("java.lang.NullPointerException")
        return replies.error(f"{what} not found")

    def _require_writable(self, catalog_id):
        if self._library.catalogs[catalog_id]["readOnly"]:
            answers = {
                "ERROR": replies.error("You do not have permission to edit this catalog"),
                "AUTH": replies.failure("AUTH", replies.NOT_SIGNED_IN),
                "403": replies.page(403, f"Forbidden {replies.SERVER_WORDS}"),
            }
            raise Answer(answers[self._switches.no_permission])

    def _accepted(self, body, request):
        """The part of a written clip that this API version, and this reading of it, takes in."""
        fields = body.get(_fields_key(request)) or {}
        unknown = [identifier for identifier in fields if self._library.definition(identifier) is None]
        if unknown and self._switches.unknown_identifier == "refused":
            raise Answer(replies.error(f"Field {unknown[0]} not found"))
        if self._switches.unknown_identifier == "dropped":
            fields = {identifier: value for identifier, value in fields.items() if identifier not in unknown}
        return body | {"fields": fields}

    def _query(self, request):
        if not (text := request.query_params.get("query")):
            return lambda _: True
        try:
            return query.parse(text)
        except query.BadQuery as problem:
            raise Answer(replies.error(f"Invalid query: {problem}")) from problem

    def _page(self, items, request):
        asked = request.query_params
        skip = int(asked.get("skip", asked.get("offset", 0)))
        take = int(asked.get("take", asked.get("limit", DEFAULT_TAKE)))
        shown = items[skip : skip + min(take, self._switches.largest_take or take)]
        return {"totalItems": len(shown if "limit" in asked else items), "offset": skip, "items": shown}

    def _show(self, clip, request, fields=True, markers=True):
        catalog = self._library.catalogs[clip["catalogID"]]
        shown = copy.deepcopy(clip)
        shown["catalog"] = {key: catalog[key] for key in ("ID", "name", "groupID", "groupName")}
        shown["isEditable"] = not catalog["readOnly"]
        values = shown.pop("fields")
        if fields:
            shown[_fields_key(request)] = values
        if not markers:
            shown.pop("markers", None)
        if request.path_params["version"] == 7 and "fields" in shown.get("media", {}):
            shown["media"]["metadata"] = shown["media"].pop("fields")
        if self._switches.modify_date:
            shown["modifyDate"] = shown.pop("modifiedDate")
        shown = {key: value for key, value in shown.items() if value not in ("", [], {})}
        if self._switches.explicit_nulls:
            shown = dict.fromkeys((*_OPTIONAL_KEYS, _fields_key(request))) | shown
        return _with_float_fmt(shown) if self._switches.float_fmt else shown
