import os
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from relay.connectors.catdv import markers, search
from relay.connectors.catdv.calls import Call
from relay.connectors.catdv.clips import Clip, custom_values, format_code, publish_all, timecode
from relay.connectors.catdv.session import JobSession, job_session
from relay.connectors.catdv.subject import Catdv
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared import heavy
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.result import Done
from relay.shared.steps.types import catdv as types


@runs(types.CATDV_GET_CLIP)
async def get_clip(settings: types.GetClip, step: RemoteStep) -> Done:
    async with _session(settings, step) as session:
        clip = await _read_clip(session, settings.clip_id)
    return Done((await heavy.run(lambda: publish_all([clip])))[0])


@runs(types.CATDV_UPDATE_CLIP)
async def update_clip(settings: types.UpdateClip, step: RemoteStep) -> types.Updated:
    clip_id = settings.clip_id
    async with _session(settings, step) as session:
        body = _given(settings, "status", "name", "notes") | _custom(session, settings.fields)
        call = _put(clip_id, f"update clip {clip_id}", body)
        names = ", ".join([*_given(settings, "status", "name", "notes"), *settings.fields])

        async def put() -> dict[str, Any]:
            return {"echoed": bool(await session.send(call))}

        check = f"Check in CatDV whether clip {clip_id} has the new {names}."
        answer = await session.write("update", call.what, put, check=check)
        # A bare OK is one server's "done", and may be another's "no such clip".
        if answer.get("echoed") is False:
            await _read_clip(session, clip_id)
        return types.Updated(clip_id=clip_id)


@runs(types.CATDV_FIND_CLIPS)
async def find_clips(settings: types.FindClips, step: RemoteStep) -> Done:
    async with _session(settings, step) as session:
        clips, truncated = await search.find(session, settings, settings.limit or types.MOST_CLIPS)
        if truncated and settings.limit is None:
            message = (
                f"More than {len(clips):,} clips match. Narrow the search, or set `limit` to take a part."
            )
            raise StepFailed(ErrorKind.CONFIGURATION, message)
    if truncated:
        step.log(f"More than {settings.limit:,} clips match. The rest are left out.", "warning")
    found = {"clips": await heavy.run(lambda: publish_all(clips)), "ids": [clip["ID"] for clip in clips]}
    return Done(found | {"count": len(clips), "truncated": truncated})


@runs(types.CATDV_CREATE_CLIP)
async def create_clip(settings: types.CreateClip, step: RemoteStep) -> types.Created:
    async with _session(settings, step) as session:
        body = _new_clip(settings, step) | _custom(session, settings.fields)
        deed = f"create clip '{body['name']}' in catalog '{settings.catalog}'"
        call = Call("POST", "/clips", deed, f"catalog '{settings.catalog}'", body=body)

        async def find_catalog() -> None:
            catalog_id = search.pick_catalog(await session.send(search.CATALOGS), settings.catalog)
            body.update(catalogID=catalog_id, catalog={"ID": catalog_id})

        async def post() -> int:
            clip = await session.send(call)
            if not isinstance(clip, dict) or not isinstance(clip_id := clip.get("ID"), int):
                raise call.unreadable()
            return clip_id

        clip_id = await session.write(
            "create",
            call.what,
            post,
            check=f"Look in catalog '{settings.catalog}' for a new clip named '{body['name']}'.",
            prepare=find_catalog,
            needs=["clip_id"],
            if_confirmed=_confirmed_id,
        )
        if fields := {identifier: value for identifier, value in settings.fields.items() if value}:
            await _fill_in(session, clip_id, fields)
        return types.Created(clip_id=clip_id)


@runs(types.CATDV_ADD_MARKERS)
async def add_markers(settings: types.AddMarkers, step: RemoteStep) -> types.MarkersAdded:
    clip_id = settings.clip_id
    if not settings.markers:
        return types.MarkersAdded(clip_id=clip_id, added=0)
    async with _session(settings, step) as session, AsyncExitStack() as stack:
        with session.recovery.off_the_clock():
            await stack.enter_async_context(markers.alone_with(step, session.account.digest, clip_id))
        body: dict[str, Any] = {}
        new: list[dict[str, Any]] = []
        call = _put(clip_id, f"add markers to clip {clip_id}", body)

        async def merge() -> None:
            clip = _clip_in(await session.send(_get(clip_id)), clip_id)
            new[:] = markers.new_markers(clip, settings.markers)
            body["markers"] = [*(clip.get("markers") or []), *new]

        async def put() -> int:
            if new:
                await session.send(call)
            return len(new)

        added = await session.write(
            "markers",
            call.what,
            put,
            check=f"Check in CatDV whether clip {clip_id} has the new markers.",
            prepare=merge,
            if_confirmed=lambda _: len(settings.markers),
        )
        return types.MarkersAdded(clip_id=clip_id, added=added)


async def _fill_in(session: JobSession, clip_id: int, fields: dict[str, Any]) -> None:
    """Not every server is known to take custom values with a new clip. This writes those that it dropped."""
    dropped: dict[str, Any] = {}
    deed = f"write the fields of the new clip {clip_id}"

    async def read_back() -> None:
        stored = custom_values(_clip_in(await session.send(_get(clip_id)), clip_id))
        dropped.clear()
        dropped.update(
            {identifier: value for identifier, value in fields.items() if identifier not in stored}
        )

    async def put() -> int:
        if dropped:
            await session.send(_put(clip_id, deed, _custom(session, dropped)))
        return len(dropped)

    check = f"Check in CatDV whether clip {clip_id} has its {', '.join(fields)}."
    await session.write("fields", deed.capitalize(), put, check=check, prepare=read_back)


def _session(settings: types.CatdvSettings, step: RemoteStep) -> AbstractAsyncContextManager[JobSession]:
    return job_session(step, step.core.subject(Catdv).seats, settings.retry_window)


def _get(clip_id: int) -> Call:
    return Call("GET", f"/clips/{clip_id}", f"read clip {clip_id}", f"clip {clip_id}")


def _put(clip_id: int, deed: str, body: dict[str, Any]) -> Call:
    return Call("PUT", f"/clips/{clip_id}", deed, f"clip {clip_id}", body=body)


async def _read_clip(session: JobSession, clip_id: int) -> Clip:
    return _clip_in(await session.read(_get(clip_id)), clip_id)


def _clip_in(data: object, clip_id: int) -> Clip:
    if isinstance(data, dict) and data:
        return {"ID": clip_id} | data
    failure = _get(clip_id).unreadable() if data else _get(clip_id).not_found()
    raise StepFailed(failure.kind, failure.message)


def _given(settings: types.CatdvSettings, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}


def _custom(session: JobSession, fields: dict[str, Any]) -> dict[str, Any]:
    # Only "" is known to clear a field, so an empty list is sent as that.
    values = {identifier: value or "" for identifier, value in fields.items()}
    return {session.account.fields_key: values} if values else {}


def _new_clip(settings: types.CreateClip, step: RemoteStep) -> dict[str, Any]:
    item = step.context.item or {}
    if not (path := item.get("path") if settings.path is None else settings.path):
        raise StepFailed(ErrorKind.CONFIGURATION, "There is no file to register. Give the step a path.")
    size = item.get("size") if settings.size is None and path == item.get("path") else settings.size
    fmt = format_code(settings.fps)
    return {
        "type": "clip",
        "name": settings.name or os.path.basename(path.replace("\\", "/")),
        "in": timecode(fmt, settings.start),
        "out": timecode(fmt, settings.start + settings.duration),
        "media": {"filePath": path} | ({} if size is None else {"fileSize": size}),
        "importSource": {"file": path},
    } | _given(settings, "status", "notes", "bin")


def _confirmed_id(values: dict[str, str]) -> int:
    try:
        return types.clip_number(values.get("clip_id"))
    except ValueError as error:
        raise StepFailed(ErrorKind.CONFIGURATION, f"The clip_id that was given {error}.") from None
