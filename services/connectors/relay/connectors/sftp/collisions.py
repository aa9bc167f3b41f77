"""Finding names that are two on the source's disk and would be one on the server's."""

import itertools
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import asyncssh

from relay.connectors.sftp.session import status
from relay.shared.files.removal import remove_remote
from relay.shared.files.sources import Tree


def folded(name: str) -> str:
    """The same for any two names that a disk may take for one. Windows also drops final dots and spaces."""
    return "/".join(part.rstrip(". ") for part in unicodedata.normalize("NFD", name).casefold().split("/"))


def lookalikes(tree: Tree) -> Iterator[tuple[str, str]]:
    """Pairs of a file and another file or folder. Two folders that merge lose nothing by that alone."""
    files = dict.fromkeys(file.name for file in tree.files)
    alike = defaultdict(list)
    for name in (*files, *filter(None, tree.folders)):
        alike[folded(name)].append(name)
    for names in alike.values():
        yield from (pair for pair in itertools.combinations(names, 2) if pair[0] in files)


class NameProbe:
    """SFTP cannot say how a disk compares names, so this makes a file by one and seeks it by the other."""

    def __init__(self, client: asyncssh.SFTPClient, folder: str, prefix: str) -> None:
        self._client, self._folder, self._prefix = client, folder, prefix
        self._answers: dict[tuple[str, str], bool] = {}

    async def collide(self, one: str, other: str) -> bool:
        for pair in zip(one.split("/"), other.split("/"), strict=True):
            if pair not in self._answers:
                self._answers[pair] = pair[0] == pair[1] or await self._are_one(*pair)
            if not self._answers[pair]:
                return False
        return True

    async def _are_one(self, *names: str) -> bool:
        while self._folder.strip("/") and await status(self._client, self._folder) is None:
            self._folder = posixpath.dirname(self._folder)
        # Less what they share, to leave room for the prefix.
        shared = len(posixpath.commonprefix(names))
        made, sought = (posixpath.join(self._folder, self._prefix + name[shared:]) for name in names)
        await (await self._client.open(made, "wb")).close()
        found = await status(self._client, sought) is not None
        await remove_remote(self._client, made)
        return found
