"""Metadata views and their values. A field has one value per object, whichever view shows it."""

import json

from tests.simulators.iconik.api import Endpoints, Refusal, find
from tests.simulators.iconik.callbacks import notify

endpoint = Endpoints()
VALUES = "metadata/v1/{object_type}/{object_id}/views/{view_id}/"


@endpoint("GET", "metadata/v1/views/", "can_read_metadata_views")
def list_views(call):
    return {"objects": list(call.tenant.views.values())}


@endpoint("GET", "metadata/v1/views/{view_id}/", "can_read_metadata_views")
def get_view(call, view_id):
    return find(call.tenant.views, view_id, "View")


@endpoint("GET", VALUES, "can_read_metadata_values")
def get_values(call, object_type, object_id, view_id):
    record, names = _locate(call, object_type, object_id, view_id)
    if not any(call.tenant.values[object_id].get(name) for name in names):
        raise Refusal(404, "Metadata does not exist")
    return _show(call, record, names)


@endpoint("PUT", VALUES, "can_write_metadata_values")
def put_values(call, object_type, object_id, view_id):
    record, names = _locate(call, object_type, object_id, view_id)
    call.require("metadata_values")
    stored = call.tenant.values[object_id]
    stored.update(
        {
            name: _changed(call, name, names, stored.get(name, []), change)
            for name, change in call.body["metadata_values"].items()
        }
    )
    call.tenant.reindex(object_id)
    answer = _show(call, record, names)
    notify(call.tenant, object_type, "metadata", "update", {**answer, "id": object_id})
    return answer


def _locate(call, object_type, object_id, view_id):
    """A wrong id gets the same answer as a view without values."""
    table = {"assets": call.tenant.assets, "collections": call.tenant.collections}.get(object_type, {})
    record, view = find(table, object_id, "Metadata"), find(call.tenant.views, view_id, "Metadata")
    return record, [field["name"] for field in view["view_fields"]]


def _changed(call, name, names, old, change):
    if name not in names:
        raise Refusal(400, {name: "The view has no such field."})
    try:
        given = [item["value"] for item in change["field_values"] or []]
    except (KeyError, TypeError):
        raise Refusal(400, {name: ["Expected field_values, each with a value."]}) from None
    match change.get("mode") or "overwrite":
        case "overwrite":
            return given
        case "append" if call.tenant.switches.append_drops_duplicates:
            return old + [value for value in given if value not in old]
        case "append":
            return old + given
        case "delete":
            return [value for value in old if value not in given]
    raise Refusal(400, {name: "mode must be one of: overwrite, append, delete."})


def _show(call, record, names):
    def shown(value):
        as_text = call.flag("reencode_values_to_string") and not isinstance(value, str)
        return {"value": json.dumps(value) if as_text else value}

    stored = call.tenant.values[record["id"]]
    return {
        "object_id": record["id"],
        "object_type": record["object_type"],
        "version_id": record["versions"][0]["id"] if "versions" in record else None,
        "date_created": record["date_created"],
        "date_modified": record["date_modified"],
        "metadata_values": {
            name: {"field_values": [shown(value) for value in stored.get(name, [])] or None}
            for name in names
            if stored.get(name) or call.tenant.switches.empty_fields_are_null
        },
    }
