import asyncio
import os
from collections.abc import Callable
from typing import Any

from sqlalchemy import Row

from relay.api.v1 import files_pb2 as pb
from relay.api.v1 import files_pb2_grpc
from relay.executor.custody import store
from relay.executor.storages.state import state_of
from relay.shared import jsontext, rpc
from relay.shared.config import Config
from relay.shared.database import Database
from relay.shared.errors import Invalid, NotFound, NotNow
from relay.shared.files.access import ShareHangs, reach, touch
from relay.shared.files.private import PrivateFiles
from relay.shared.files.storages import GB
from relay.shared.hiding import hider
from relay.shared.jsontext import printable
from relay.shared.node_settings import NodeSettings

_MOST_FOLDERS = 5000


class FileServicer(files_pb2_grpc.FileServiceServicer):
    def __init__(self, config: Config, database: Database, settings: Callable[[], NodeSettings]) -> None:
        self._config = config
        self._database = database
        self._settings = settings

    async def ListStorageStates(
        self, request: pb.ListStorageStatesRequest, context: rpc.Context
    ) -> pb.ListStorageStatesResponse:
        storages = self._settings().storages
        states = await asyncio.gather(*map(state_of, storages))
        return pb.ListStorageStatesResponse(
            storages=[
                pb.StorageState(
                    name=storage.name,
                    present=state.present,
                    problem=state.problem,
                    free_gb=state.free / GB,
                    total_gb=state.total / GB,
                    mount_point=printable(storage.mount_point),
                )
                for storage, state in zip(storages, states, strict=True)
            ]
        )

    async def SearchCustody(
        self, request: pb.SearchCustodyRequest, context: rpc.Context
    ) -> pb.SearchCustodyResponse:
        if request.page_size < 0:
            raise Invalid("The page size cannot be negative.")
        size = rpc.page_size(request.page_size)
        after = _position(request.page_token) if request.page_token else None
        rows = await self._database.read(lambda tx: store.search(tx, request.query, size + 1, after))
        token = f"{rows[size - 1].at!r}/{rows[size - 1].id}" if len(rows) > size else ""
        return pb.SearchCustodyResponse(entries=map(_entry, rows[:size]), next_page_token=token)

    async def ListFolders(
        self, request: pb.ListFoldersRequest, context: rpc.Context
    ) -> pb.ListFoldersResponse:
        path = os.path.abspath(request.path or "/")
        try:
            folders = await touch([path], lambda: _folders_in(path, PrivateFiles.of(self._config)))
        except ShareHangs as hang:
            raise NotNow(printable(hang.refusal)) from None
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise NotFound(f"There is no folder {path}.") from None
        except OSError as error:
            raise Invalid(f"Relay cannot read {path}: {error.strerror}.") from None
        return pb.ListFoldersResponse(path=printable(path), folders=folders)


def _position(token: str) -> tuple[float, str]:
    at, _, entry = printable(token).partition("/")
    try:
        return float(at), entry
    except ValueError:
        raise Invalid("That page token is not one that Relay gave out.") from None


def _entry(row: Row[Any]) -> pb.CustodyEntry:
    source, destination = (
        printable(hider.hide(jsontext.loads(path))) for path in (row.source, row.destination)
    )
    return pb.CustodyEntry(
        action=row.action,
        name=os.path.basename(destination if row.action == "download" else source),
        source=source,
        destination=destination,
        algorithm=row.algorithm,
        checksum=row.checksum,
        size=row.size,
        job_id=row.job_id,
        workflow=row.workflow,
        at=rpc.stamp(row.at),
    )


def _folders_in(path: str, private: PrivateFiles) -> list[str]:
    if what := private.reached_by(path):
        raise Invalid(f"{path} leads to {what}, which no workflow may use. Choose a folder outside it.")
    with os.scandir(path) as entries:
        names = [entry.name for entry in entries if not entry.name.startswith(".") and _is_folder(entry)]
    return [printable(name) for name in sorted(names, key=str.casefold)[:_MOST_FOLDERS]]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link into a share that is known to hang is taken for one, so that its neighbours can be listed."""
    try:
        if entry.is_symlink():
            reach(entry.path)
    except ShareHangs:
        return True
    return entry.is_dir()
