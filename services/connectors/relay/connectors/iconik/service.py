"""IconikService: what the editor and the trigger service need of Iconik outside of jobs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from relay.api.v1 import iconik_pb2 as pb
from relay.api.v1 import iconik_pb2_grpc
from relay.connectors.failures import MaybeApplied, NotApplied, SendFailed
from relay.connectors.iconik.api import Api, Call, Json, as_id, objects
from relay.connectors.iconik.library import fields_of, takes_several
from relay.connectors.recovery import Recovery
from relay.connectors.subject import Core
from relay.shared import clock, rpc
from relay.shared.credential_kinds import IconikValues
from relay.shared.errors import ErrorKind, Invalid, NotNow, StepFailed
from relay.shared.hiding import hider
from relay.shared.jsontext import printable

# Someone is waiting for each of these answers.
_WINDOW_SECONDS = 10
_NAME_SECONDS = 2
_NAMES_KEPT_SECONDS = 600
_MOST_NAMES = 1000


def name_of(user: Json) -> str:
    name = " ".join(str(user[part]) for part in ("first_name", "last_name") if user.get(part))
    return printable(name or str(user.get("email") or ""))


class IconikServicer(iconik_pb2_grpc.IconikServiceServicer):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._names: dict[tuple[str, str], tuple[float, str]] = {}

    async def ListIconikViews(
        self, request: pb.ListIconikViewsRequest, context: rpc.Context
    ) -> pb.ListIconikViewsResponse:
        async with self._api(request.credential) as api:
            listed = [view async for page in api.pages(Call("GET", "metadata/v1/views")) for view in page]
        return pb.ListIconikViewsResponse(
            views=sorted(map(_view, listed), key=lambda view: view.name.casefold())
        )

    async def GetIconikUserName(
        self, request: pb.GetIconikUserNameRequest, context: rpc.Context
    ) -> pb.GetIconikUserNameResponse:
        key = (request.credential, as_id(request.user_id))
        until, name = self._names.get(key, (0, ""))
        if key[1] and until < clock.monotonic():
            with suppress(NotNow, TimeoutError):
                async with asyncio.timeout(_NAME_SECONDS), self._api(request.credential) as api:
                    # Unlike a user's own page, this needs no role.
                    users = objects(
                        await api.once(Call("GET", "users/v1/users/basic", query={"ids": key[1]}))
                    )
                    name = next((name_of(user) for user in users if user["id"] == key[1]), "")
                if len(self._names) >= _MOST_NAMES:
                    self._names.clear()
                self._names[key] = (clock.monotonic() + _NAMES_KEPT_SECONDS, name)
        return pb.GetIconikUserNameResponse(name=name or request.user_id)

    async def RegisterCustomActions(
        self, request: pb.RegisterCustomActionsRequest, context: rpc.Context
    ) -> pb.RegisterCustomActionsResponse:
        contexts = list(dict.fromkeys(each.upper() for each in request.contexts))
        if not contexts or not {"ASSET", "BULK"}.issuperset(contexts):
            raise Invalid("A custom action's contexts are ASSET, BULK or both.")
        if not request.title or not request.url.startswith(("http://", "https://")):
            raise Invalid(
                "A custom action needs a title, and an address that starts with https:// or http://."
            )
        action = {
            "title": request.title,
            "url": request.url,
            "type": "POST",
            "headers": dict(request.headers),
        }
        async with self._api(request.credential) as api:
            ids = [await _register(api, action | {"context": each}) for each in contexts]
        return pb.RegisterCustomActionsResponse(action_ids=ids)

    @asynccontextmanager
    async def _api(self, credential_id: str) -> AsyncIterator[Api]:
        try:
            credential = await self._core.credentials.get(credential_id, IconikValues)
            yield Api(self._core, credential, Recovery(window=_WINDOW_SECONDS, resends=2))
        except (SendFailed, StepFailed) as failure:
            raise NotNow(printable(hider.hide(failure.message))) from None


async def _register(api: Api, action: Json) -> str:
    path = f"assets/v1/custom_actions/{action['context']}"
    listed = objects(await api.read_or_empty(Call("GET", path)))
    known = next((each["id"] for each in listed if each.get("url") == action["url"]), None)
    call = Call("PATCH", f"{path}/{known}", body=action) if known else Call("POST", path, body=action)
    while True:
        try:
            return as_id((await api.once(call)).get("id", known))
        except NotApplied as failure:
            await api.recovery.pause(str(call), failure)
        except MaybeApplied as failure:
            raise StepFailed(
                ErrorKind.OUTCOME_UNKNOWN,
                f"{failure} The action may exist now. Register again: it will not be doubled.",
            ) from None


def _view(view: Json) -> pb.IconikView:
    fields = [
        pb.IconikField(
            name=_text(field["name"]),
            label=_text(field.get("label") or field["name"]),
            type=_text(field.get("field_type")),
            multi_value=takes_several(field),
            editable=not field.get("read_only"),
            choices=[_text(option.get("value")) for option in field.get("options") or []],
        )
        for field in fields_of(view)
    ]
    return pb.IconikView(id=view["id"], name=_text(view.get("name")), fields=fields)


def _text(value: object) -> str:
    return "" if value is None else printable(str(value))
