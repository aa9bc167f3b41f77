"""What every API call goes through: authentication, roles, the rate limit, errors and paging."""

import inspect
import json
import math
from dataclasses import dataclass

from starlette.datastructures import QueryParams
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.simulators.iconik.state import APP_ID, AUTH_TOKEN

DEFAULT_PAGE = 10


class Refusal(Exception):
    """`errors` is a sentence, or a mapping from fields to what is wrong with them."""

    def __init__(self, status, errors, headers=None):
        body = {"errors": errors if isinstance(errors, dict) else [errors]}
        self.response = JSONResponse(body, status, headers)


@dataclass
class Call:
    tenant: object
    path: str
    query: QueryParams
    body: dict

    def flag(self, name):
        return self.query.get(name, "").lower() == "true"

    def number(self, name, default):
        text = self.query.get(name, str(default))
        if not text.isdecimal() or int(text) < 1:
            raise Refusal(400, {name: "Not a valid positive integer."})
        return int(text)

    def require(self, *names, **choices):
        errors = {name: ["Missing data for required field."] for name in names if self.body.get(name) is None}
        for name, allowed in choices.items():
            if self.body.get(name) not in (None, *allowed):
                errors[name] = f"Must be one of: {', '.join(allowed)}."
        if errors:
            raise Refusal(400, errors)

    def given(self, *names):
        return {name: self.body[name] for name in names if name in self.body}

    def filtered(self, records, *names):
        wanted = {name: self.query[name] for name in names if name in self.query}
        return [item for item in records if all(item.get(name) == value for name, value in wanted.items())]

    @property
    def per_page(self):
        return min(self.number("per_page", DEFAULT_PAGE), self.tenant.switches.largest_page)

    def page(self, items):
        switches, items = self.tenant.switches, list(items)
        page, size = self.number("page", 1), self.per_page
        pages = math.ceil(len(items) / size)
        if page * size > switches.deepest_item:
            raise Refusal(400, "Result window is too large")
        if page > max(pages, 1) and switches.past_last_page_is_404:
            raise Refusal(404, "Page number does not exist")
        objects = items[(page - 1) * size : page * size]
        if not switches.page_counts:
            return {"objects": objects}
        links = {"first_url": 1, "last_url": pages, "next_url": page + 1, "prev_url": page - 1}
        urls = {
            name: f"{self.path}?page={number}&per_page={size}" if 1 <= number <= pages else None
            for name, number in links.items()
        }
        counts = {"page": page, "pages": pages, "per_page": size, "total": len(items)}
        return {"objects": objects, **counts, **urls, "scroll_id": None}

    def after_last_id(self, items):
        if not items and self.tenant.switches.no_files_is_404:
            raise Refusal(404, "Nothing found for this asset")
        ids = [item["id"] for item in items]
        start = ids.index(self.query["last_id"]) + 1 if self.query.get("last_id") in ids else 0
        return {"objects": items[start : start + self.per_page], "per_page": self.per_page}


def find(table, key, what, **owner):
    record = table.get(key)
    if record is None or any(record[name] != value for name, value in owner.items()):
        raise Refusal(404, f"{what} does not exist")
    return record


class Endpoints:
    """A handler takes a `Call` and the path's parameters, and returns a body, or None for 204."""

    def __init__(self):
        self._declared = []

    def __call__(self, method, path, role=None, *, status=200, writes=None):
        def declare(handler):
            changes = method != "GET" if writes is None else writes
            self._declared.append((method, f"/API/{path}", role, status, changes, handler))
            return handler

        return declare

    def routes(self, tenant):
        return [
            Route(path, _serve(tenant, role, status, changes, handler), methods=[method])
            for method, path, role, status, changes, handler in self._declared
        ]


def _serve(tenant, role, status, changes, handler):
    async def endpoint(request):
        raw = await request.body()
        try:
            headers = _admit(tenant, request.headers, role)
            call = Call(tenant, request.url.path, request.query_params, _parse(raw))
            answer = handler(call, **request.path_params)
            if inspect.isawaitable(answer):
                answer = await answer
        except Refusal as refusal:
            return refusal.response
        request.scope["received"].notes["applied"] = changes
        return Response(None, 204, headers) if answer is None else JSONResponse(answer, status, headers)

    return endpoint


def _parse(raw):
    try:
        body = json.loads(raw or b"{}")
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise Refusal(400, "The body is not a JSON object")
    return body


def _admit(tenant, headers, role):
    switches = tenant.switches
    if (headers.get("App-ID"), headers.get("Auth-Token")) != (APP_ID, AUTH_TOKEN) or switches.token_revoked:
        raise Refusal(401, "Invalid token")
    reply_headers = {}
    if switches.rate_limit:
        allowed, seconds = switches.rate_limit
        now = tenant.clock.now()
        tenant.recent_calls = [at for at in tenant.recent_calls if at > now - seconds]
        if len(tenant.recent_calls) >= allowed:
            wait = {"Retry-After": switches.retry_after} if switches.retry_after else {}
            raise Refusal(429, "Too many requests", {"RateLimit-Remaining": "0", **wait})
        tenant.recent_calls.append(now)
        reply_headers["RateLimit-Remaining"] = str(allowed - len(tenant.recent_calls))
    if role in switches.missing_roles:
        raise Refusal(switches.missing_role_status, f"User does not have the role {role}")
    return reply_headers
