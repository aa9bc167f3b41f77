"""Finding catalogs and clips."""

from dataclasses import dataclass, field
from typing import Any

from relay.connectors.catdv.calls import Call
from relay.connectors.catdv.clips import Clip
from relay.connectors.catdv.session import Session
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.types.catdv import Search, Term

CATALOGS = Call("GET", "/catalogs", "list the catalogs")
PAGE = 100
_FRESH_STARTS = 3
_BUILT_IN = {name: f"clip.{name}" for name in ("name", "status", "notes", "bin", "tape", "type")}
_BUILT_IN["path"] = "media.filePath"
_OPERATORS = {
    "is": "eq",
    "is_not": "!eq",
    "contains": "has",
    "starts_with": "startsWith",
    "ends_with": "endsWith",
    "is_blank": "isBlank",
    "is_not_blank": "!isBlank",
}


@dataclass
class _Place:
    """How far a search has come. It outlasts a park."""

    query: str | None = None
    starts: int = 0
    read: int = 0
    overlap: int = 0
    clips: list[Clip] = field(default_factory=list)


def pick_catalog(catalogs: Any, wanted: int | str) -> int:
    """A number is first taken for an ID, and text for a name."""
    listed = [each for each in catalogs if isinstance(each, dict)] if isinstance(catalogs, list) else []
    for key in ("ID", "name") if isinstance(wanted, int) else ("name", "ID"):
        ids = [int(catalog["ID"]) for catalog in listed if str(catalog.get(key)) == str(wanted)]
        if len(ids) > 1:
            numbers = ", ".join(map(str, ids))
            message = f"CatDV has several catalogs named '{wanted}'. Give one by its number: {numbers}."
            raise StepFailed(ErrorKind.CONFIGURATION, message)
        if ids:
            return ids[0]
    raise StepFailed(ErrorKind.NOT_FOUND, f"CatDV has no catalog '{wanted}' that Relay's account can see.")


async def find(session: Session, search: Search, most: int) -> tuple[list[Clip], bool]:
    """Up to `most` clips, and whether there are more."""
    place = _Place()
    if kept := session.recovery.keep("search", lambda: vars(place)):
        place = _Place(**kept)
    if place.query is None:
        place.query = await _query(session, search)
    while place.starts < _FRESH_STARTS:
        if (clips := await _all_pages(session, place, most + 1)) is not None:
            return clips[:most], len(clips) > most
        place = _Place(place.query, place.starts + 1)
    raise StepFailed(ErrorKind.UNAVAILABLE, "The result of the search kept changing while Relay read it.")


async def _query(session: Session, search: Search) -> str:
    # The catalog goes in the query: given a catalogID parameter, CatDV ignores the query.
    parts = []
    if search.catalog is not None:
        parts.append(f"((catalog.ID)eq({pick_catalog(await session.read(CATALOGS), search.catalog)}))")
    if search.where:
        parts.append(_group("and" if search.match == "all" else "or", [_term(term) for term in search.where]))
    if search.query:
        parts.append(f"({search.query.strip()})" if parts else search.query.strip())
    return "and".join(parts)


async def _all_pages(session: Session, place: _Place, enough: int) -> list[Clip] | None:
    """None if the result moved under the paging so that a clip could have been missed."""
    include = "clip.fields,markers" if session.account.version >= 9 else "userfields,markers"
    clips = {clip["ID"]: clip for clip in place.clips}
    read, overlap = place.read, place.overlap
    while len(clips) < enough:
        place.read, place.overlap, place.clips = read, overlap, list(clips.values())
        skip = read - overlap
        params = {"query": place.query, "skip": skip, "take": PAGE, "include": include}
        call = Call("GET", "/clips", f"search for clips (from {read + 1})", params=params)
        page = await session.read(call)
        items = page.get("items") or [] if isinstance(page, dict) else None
        if not isinstance(items, list) or not all(isinstance(each, dict) and "ID" in each for each in items):
            raise StepFailed(ErrorKind.TRANSPORT, call.unreadable().message)
        # Each page starts with the last clip of the one before, unless earlier ones have left the result.
        if overlap and not (items and items[0]["ID"] in clips):
            return None
        known = len(clips)
        clips |= {item["ID"]: item for item in items}
        read = skip + len(items)
        total = page.get("totalItems")
        if len(items) <= overlap or (isinstance(total, int) and read >= total):
            break
        if len(clips) == known:
            return None
        overlap = min(len(items) - 1, 1)
    return list(clips.values())


def _term(term: Term) -> str:
    name = _BUILT_IN.get(term.field) or f"clip[{_escaped(term.field)}]"
    values = [""] if term.operator.endswith("_blank") else term.value
    # Not isOneOf: a comma in one of its values cannot be escaped.
    each = [values] if isinstance(values, str) else values
    terms = [f"(({name}){_OPERATORS[term.operator]}({_escaped(value)}))" for value in each]
    return _group("and" if term.operator == "is_not" else "or", terms)


def _group(join: str, terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else f"({join.join(terms)})"


def _escaped(text: str) -> str:
    return text.replace("~", "~7E").replace("(", "~28").replace(")", "~29")
