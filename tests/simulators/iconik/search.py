"""Search: words, filters, sorting and the `search_after` cursor."""

from functools import cmp_to_key

from tests.simulators.iconik.api import Endpoints, Refusal

endpoint = Endpoints()


@endpoint("POST", "search/v1/search/", "can_search", writes=False)
def search(call):
    body = call.body
    order = body.get("sort") or [{"name": "date_created", "order": "desc"}]
    directions = [-1 if key.get("order") == "desc" else 1 for key in order]

    def compare(left, right):
        pairs = zip(left, right, directions, strict=False)
        return next((sign if a > b else -sign for a, b, sign in pairs if a != b), 0)

    hits = [
        {**document, "_sort": [str([*_values(document, key["name"]), ""][0]) for key in order]}
        for document in call.tenant.searchable()
        if document["object_type"] in (body.get("doc_types") or ["assets", "collections"])
        and _has_words(document, body.get("query") or "")
        and (not body.get("filter") or _passes(document, body["filter"]))
    ]
    hits.sort(key=cmp_to_key(lambda left, right: compare(left["_sort"], right["_sort"])))
    if body.get("include_fields"):
        kept = {"id", "object_type", "_sort", *body["include_fields"]}
        hits = [{name: value for name, value in hit.items() if name in kept} for hit in hits]
    if "search_after" not in body:
        return {**call.page(hits), "facets": {}}
    if len(body["search_after"]) != len(order):
        raise Refusal(400, {"search_after": "Needs one value for each sort key."})
    # As in Elasticsearch, hits that tie with the cursor are skipped.
    later = [hit for hit in hits if compare(hit["_sort"], body["search_after"]) > 0]
    return {"objects": later[: call.per_page], "per_page": call.per_page, "total": len(hits), "facets": {}}


def _values(document, name):
    value = document["metadata"].get(name[9:]) if name.startswith("metadata.") else document.get(name)
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def _has_words(document, query):
    text = " ".join(
        [document["title"], *(str(v) for values in document["metadata"].values() for v in values)]
    )
    return all(word.strip('*"') in text.lower() for word in query.lower().split())


def _passes(document, group):
    if group.get("operator") not in ("AND", "OR"):
        raise Refusal(400, {"filter": {"operator": ["Missing data for required field."]}})
    results = [_matches(document, term) for term in group.get("terms") or []]
    results += [_passes(document, nested) for nested in group.get("filters") or []]
    return all(results) if group["operator"] == "AND" else any(results)


def _matches(document, term):
    if "name" not in term:
        raise Refusal(400, {"filter": {"name": ["Missing data for required field."]}})
    values = [_text(value) for value in _values(document, term["name"])]
    if term.get("exists"):
        return bool(values)
    if term.get("missing"):
        return not values
    if term.get("range"):
        return any(_within(value, term["range"].get("min"), term["range"].get("max")) for value in values)
    return any(_text(wanted) in values for wanted in term.get("value_in") or [term.get("value")])


def _within(value, low, high):
    low, high = (value if bound is None else bound for bound in (low, high))
    try:
        return float(low) <= float(value) <= float(high)
    except ValueError:
        return str(low) <= value <= str(high)
