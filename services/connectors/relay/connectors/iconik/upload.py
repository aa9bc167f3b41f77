"""The records around an upload. Each is a send of its own, so a step that is run again makes none twice."""

import mimetypes
import os
from collections.abc import Awaitable, Callable
from itertools import filterfalse
from typing import Any, TypeVar

from relay.connectors.failures import SendFailed
from relay.connectors.iconik import library
from relay.connectors.iconik.api import Call, Json, StepApi, as_id
from relay.connectors.iconik.content import METHODS, Content
from relay.connectors.iconik.copies import upload_version
from relay.connectors.iconik.download import closed_files, file_path, formats_named, location
from relay.connectors.transfer.reading import ALGORITHM
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.paths import absolute
from relay.shared.files.sources import SourceFile, empty_source, source_file
from relay.shared.files.work import in_thread
from relay.shared.jsontext import printable
from relay.shared.steps.types import iconik as declared

T = TypeVar("T")
_CHECK = "Open the asset in Iconik and look at its files."


class Upload:
    def __init__(self, api: StepApi, settings: declared.Upload) -> None:
        self._api, self._step, self._settings = api, api.step, settings
        self._source = absolute(api.step.source(settings.source))
        self._name = printable(os.path.basename(self._source))
        self._asset_id = settings.asset_id or ""

    async def run(self) -> declared.Uploaded:
        sent = await self._api.decide("content", self._send)
        self._asset_id = sent["asset_id"]
        if sent.pop("new"):
            await self._close(file_path(self._asset_id, sent["file_id"]), sent["size"])
        if self._settings.asset_id and self._settings.collection_id:
            await library.add_to_collection(self._api, self._asset_id, self._settings.collection_id)
        place = location(self._asset_id, self._name)
        if sent["verified"]:
            facts: dict[str, Any] = {
                "algorithm": ALGORITHM,
                "checksum": sent["checksum"],
                "size": sent["size"],
                "credential": self._api.credential.id,
                "version": upload_version(sent["file_id"], await self._step.recall("version") or ""),
            }
            self._step.custody("upload", self._source, place, **facts)
        return declared.Uploaded(location=place, algorithm=ALGORITHM, **sent)

    async def _send(self) -> Json:
        api, settings = self._api, self._settings
        file = await in_thread(self._step, lambda work: source_file(self._source), [self._source])
        if not file.size and not settings.allow_empty:
            raise empty_source(file.path)
        storage_id, method = await api.decide("storage", self._storage)
        content = Content(api, file, method)
        with api.recovery.off_the_clock():
            await in_thread(self._step, content.read, [file.path])
        facts = {"size": file.size, "checksum": file.checksum}
        format_id = ""
        if settings.asset_id:
            await library.read_asset(api, settings.asset_id)
            formats = await api.decide("originals", self._originals)
            if held := await closed_files(api, settings.asset_id, formats):
                await self._require_same(content, file, held[0])
                await self._step.remember("version", content.version)
                return facts | {
                    "asset_id": self._asset_id,
                    "file_id": held[0]["id"],
                    "verified": True,
                    "new": False,
                }
            format_id = next(iter(formats), "")
        else:
            title = settings.title or self._name
            self._asset_id = await library.create_asset(
                api, title, settings.collection_id, external_id=settings.external_id
            )
        file_id = await self._add_records(
            content, file, format_id or await self._add_format(method), storage_id
        )
        verified = await content.send(file_path(self._asset_id, file_id))
        await self._step.remember("version", content.version)
        return facts | {"asset_id": self._asset_id, "file_id": file_id, "verified": verified, "new": True}

    async def _storage(self) -> tuple[str, str]:
        wanted = self._settings.storage_id
        about = f"storage {wanted}" if wanted else "storage for files"
        found = await self._api.read(Call("GET", f"files/v1/storages/{wanted or 'matching/FILES'}", about))
        if found.get("method") not in METHODS:
            raise StepFailed(
                ErrorKind.CONFIGURATION,
                f"Iconik's storage '{found.get('name')}' ({found.get('method')}) takes no uploads. "
                f"Set storage_id to one on {', '.join(METHODS)}.",
            )
        return as_id(found.get("id")), found["method"]

    async def _originals(self) -> list[str]:
        return await formats_named(self._api, self._asset_id, "ORIGINAL")

    async def _require_same(self, content: Content, file: SourceFile, held: Json) -> None:
        if held.get("size") not in (None, file.size) or not await content.is_at(
            file_path(self._asset_id, held["id"])
        ):
            raise StepFailed(ErrorKind.CONFLICT, f"Asset {self._asset_id} already has another original file.")

    async def _add_format(self, method: str) -> str:
        kind = mimetypes.guess_type(self._source)[0] or "application/octet-stream"
        body = {"name": "ORIGINAL", "metadata": [{"internet_media_type": kind}], "storage_methods": [method]}
        return await self._add("formats", body, "name")

    async def _add_records(self, content: Content, file: SourceFile, format_id: str, storage_id: str) -> str:
        async def keep_addresses(record: Json) -> None:
            content.addresses = record

        # A folder of its own, or two clips of one name would be one object in the storage.
        folder, place = f"relay/{self._step.key}", {"format_id": format_id, "storage_id": storage_id}
        file_set = {"name": self._name, "base_dir": folder, "component_ids": [], **place}
        record = {
            "original_name": self._name,
            "name": self._name,
            "directory_path": folder,
            "type": "FILE",
            "size": file.size,
            "file_set_id": await self._add("file_sets", file_set, "base_dir"),
            **place,
        }
        return await self._add("files", record, "file_set_id", keep_addresses)

    async def _add(
        self, kind: str, body: Json, known_by: str, then: Callable[[Json], Awaitable[object]] | None = None
    ) -> str:
        async def find() -> str:
            listed = filterfalse(library.is_deleted, await self._api.of_asset(self._asset_id, kind))
            return next((each["id"] for each in listed if each.get(known_by) == body[known_by]), "")

        what = f"Adding to the {kind.replace('_', ' ')} of Iconik asset {self._asset_id}"
        call = Call("POST", f"files/v1/assets/{self._asset_id}/{kind}", f"asset {self._asset_id}", body=body)
        created = await self._once(kind, lambda: self._api.create(kind, what, call, _CHECK, then=then), find)
        if created := created or await find():
            return created
        message = f"{what} was answered 'applied', but Iconik lists no such entry. Start a new job."
        raise StepFailed(ErrorKind.NOT_FOUND, message)

    async def _close(self, path: str, size: int) -> None:
        api, about = self._api, f"such file on asset {self._asset_id}"

        async def is_closed() -> bool:
            return (await api.read(Call("GET", path, about))).get("status") == "CLOSED"

        close = Call("PATCH", path, about, body={"status": "CLOSED", "size": size})
        what = f"the file of Iconik asset {self._asset_id}"
        await self._once("close", lambda: api.write("close", f"Closing {what}", close, _CHECK), is_closed)
        if self._settings.transcode:
            call = Call("POST", f"{path}/keyframes", about, body={})
            await api.write("transcode", f"Asking for proxies of {what}", call, "Look at Iconik's job list.")

    async def _once(
        self, name: str, write: Callable[[], Awaitable[T]], find: Callable[[], Awaitable[object]]
    ) -> T:
        """If a crash took the write's answer, finding its result in Iconik settles it. It is never resent."""
        try:
            return await write()
        except StepFailed as failure:
            crashed = failure.kind is ErrorKind.OUTCOME_UNKNOWN and not isinstance(
                failure.__cause__, SendFailed
            )
            if not (crashed and await find()):
                raise
        await self._api.confirm(name)
        return await write()
