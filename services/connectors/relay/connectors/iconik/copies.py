"""Uploads to Iconik as proof. Its records say nothing of the bytes, so its storage is asked too."""

import os

from relay.api.v1.actions_pb2 import RecordedUpload
from relay.connectors.credentials.store import Credential
from relay.connectors.failures import Refused
from relay.connectors.iconik import library
from relay.connectors.iconik.api import Api
from relay.connectors.iconik.download import closed_files, file_name, file_path, formats_named
from relay.connectors.iconik.storage import StoredFile
from relay.connectors.recovery import Recovery
from relay.connectors.subject import Core
from relay.connectors.transfer.remote_copies import RemoteCopies, RemoteState, Take
from relay.shared.credential_kinds import IconikValues
from relay.shared.errors import ErrorKind, StepFailed


def upload_version(file_id: str, stored_version: str) -> str:
    """Names the file too, since an asset has an original for each of its own versions."""
    return f"{file_id}/{stored_version}"


class IconikCopies(RemoteCopies):
    def __init__(self, core: Core, credential: Credential[IconikValues]) -> None:
        self._api = Api(core, credential, Recovery(resends=0))
        self._stored: StoredFile | None = None

    async def look(self, upload: RecordedUpload) -> RemoteState:
        asset_id, _, name = os.fsdecode(upload.location).removeprefix("iconik://").partition("/")
        try:
            file_id = await self._original(asset_id, upload.version.partition("/")[0], name)
        except StepFailed as failure:
            # The caller's recovery decides about another try.
            raise failure.__cause__ or failure from None
        stored = self._stored = StoredFile(self._api, file_path(asset_id, file_id))
        size = await stored.measure()
        return RemoteState(size, stored.version and upload_version(file_id, stored.version), file_id)

    async def read(self, upload: RecordedUpload, offset: int, take: Take) -> None:
        assert self._stored is not None
        await self._stored.fetch(offset, take)

    async def _original(self, asset_id: str, uploaded_id: str, name: str) -> str:
        """The id of the file that was uploaded or, if that is not known or gone, of the likeliest other."""
        api = self._api
        await library.read_asset(api, asset_id)
        files = await closed_files(api, asset_id, await formats_named(api, asset_id, "ORIGINAL"))
        sets = {
            each["id"] for each in await api.of_asset(asset_id, "file_sets") if not library.is_deleted(each)
        }
        if not (files := [each for each in files if each.get("file_set_id") in sets]):
            raise Refused(ErrorKind.NOT_FOUND, f"Asset {asset_id} has no finished original file.")
        return str(min(files, key=lambda each: (each["id"] != uploaded_id, file_name(each) != name))["id"])
