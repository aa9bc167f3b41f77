"""A tree as JSON data, for a run after a crash to go on from."""

import os
from typing import Any

from relay.shared.files.sources import SourceFile, Stamp, Tree


def pack_tree(tree: Tree) -> list[Any]:
    files = [[file.name, list(file.stamp), file.checksum, list(file.hash_lists)] for file in tree.files]
    return [tree.path, tree.is_folder, files, tree.folders]


def unpack_tree(packed: list[Any]) -> Tree:
    """Its files have no change time, so each is read again before it goes. It may be another card by now."""
    path, is_folder, files, folders = packed
    home = path if is_folder else os.path.dirname(path)
    sources = [
        SourceFile(os.path.join(home, name), name, Stamp(size, date, -1, inode), checksum, tuple(hash_lists))
        for name, (size, date, _, inode), checksum, hash_lists in files
    ]
    return Tree(path, is_folder, sources, folders)
