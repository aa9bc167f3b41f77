"""ListFolders, which the editor's folder picker calls."""

import grpc
import pytest


async def test_the_picker_lists_folders_but_none_inside_the_data_folder(sqlite_relay, tmp_path):
    (sqlite_relay.data / "scratch/job").mkdir(parents=True)
    (tmp_path / "media").mkdir()
    (tmp_path / "shortcut").symlink_to(sqlite_relay.data)
    assert (await sqlite_relay.call("ListFolders", path=str(tmp_path))).folders == ["media", "shortcut"]
    for path in (sqlite_relay.data, tmp_path / "shortcut/scratch"):
        with pytest.raises(grpc.aio.AioRpcError, match="Relay's data folder"):
            await sqlite_relay.call("ListFolders", path=str(path))
