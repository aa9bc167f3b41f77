"""The definitions of the user-defined clip fields, for the editor's picker. Jobs never read them."""

from typing import Any
from urllib.parse import quote

from relay.connectors.catdv.calls import Call
from relay.connectors.catdv.session import Session
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.jsontext import printable

_PAGE = 500
Definition = dict[str, Any]


async def fetch_fields(session: Session) -> list[dict[str, Any]]:
    """Each with the keys of the CatdvField message."""
    fields = []
    for definition in await _definitions(session):
        if definition.get("isBuiltin") or (definition.get("memberOf") or "clip") != "clip":
            continue
        field_type = str(definition.get("fieldType") or "text")
        fields.append(
            {
                "identifier": printable(str(definition["identifier"])),
                "name": printable(str(definition.get("name") or definition["identifier"])),
                "type": printable(field_type),
                "multi_value": bool(definition.get("isMultiValue")) or field_type.startswith("multi-"),
                "editable": definition.get("isEditable") is not False and field_type != "calculated",
                "choices": [printable(str(choice)) for choice in await _choices(session, definition)],
            }
        )
    return fields


async def _definitions(session: Session) -> list[Definition]:
    found: dict[object, Definition] = {}
    skip = 0
    while True:
        params = {"include": "builtin,userfields,picklists,values", "skip": skip, "take": _PAGE}
        call = Call("GET", "/fields", f"list the fields (from {skip + 1})", params=params)
        data = await session.read(call)
        items = data.get("items") or data.get("fields") or [] if isinstance(data, dict) else data
        if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
            raise StepFailed(ErrorKind.TRANSPORT, call.unreadable().message)
        known = len(found)
        found |= {(each.get("memberOf"), each.get("identifier"), str(each.get("ID"))): each for each in items}
        skip += len(items)
        total = data.get("totalItems") if isinstance(data, dict) else skip
        if len(found) == known or (isinstance(total, int) and skip >= total):
            return [definition for definition in found.values() if definition.get("identifier")]


async def _choices(session: Session, definition: Definition) -> list[Any]:
    if definition.get("fieldType") in ("radio", "multi-checkbox"):
        return [line for line in str(definition.get("data") or "").splitlines() if line]
    picklist = definition.get("picklist")
    if picklist is None and definition.get("isList"):
        path = f"/fields/{quote(str(definition.get('ID')), safe='')}/list"
        call = Call("GET", path, f"read picklist {definition.get('ID')}", "picklist", {"include": "values"})
        try:
            picklist = await session.read(call)
        except StepFailed as failure:
            if failure.kind is not ErrorKind.NOT_FOUND:
                raise
    return list(picklist.get("values") or []) if isinstance(picklist, dict) else []
