"""A move that only changes a name's letter case or Unicode form, on a volume that takes both for one."""

import errno
import os
import time

from relay.executor.files.clearing import names_aside
from relay.executor.local_step import LocalStep
from relay.shared.files import removal
from relay.shared.files.aliases import are_one_place, folded
from relay.shared.files.sources import Tree
from relay.shared.files.syscalls import exists, naming
from relay.shared.files.work import Work

# How long a share's client may go on finding a name that is free. sshfs remembers for twenty seconds.
_CACHE_SECONDS = 30


def is_respelling(work: Work, source: str, wanted: str) -> bool:
    differs = os.path.basename(source) != os.path.basename(wanted)
    return differs and exists(wanted) and are_one_place(work, source, wanted)


def respell(work: Work, step: LocalStep, tree: Tree, wanted: str) -> None:
    """By way of a name aside: renamed directly, some volumes do nothing, and some delete the "target"."""
    final = os.path.join(os.path.dirname(tree.path), os.path.basename(wanted))
    places = {tree.path: final} if tree.is_folder else {f.path: tree.place(f, final) for f in tree.files}
    work.produces([(tree.place(file, wanted), *file.stamp[:2]) for file in tree.files])
    with names_aside(work, step, [path for path, place in places.items() if place != path]) as sources:
        for source in sources:
            removal.set_aside(source)
            with naming(places[source.path]):
                _rename_when_free(work, source.aside, places[source.path])


def _rename_when_free(work: Work, old: str, new: str) -> None:
    folder, name = os.path.split(new)
    deadline = time.monotonic() + _CACHE_SECONDS
    while True:
        try:
            return removal.rename_new(old, new)
        except OSError as error:
            is_taken = folded(name) in map(folded, os.listdir(folder))
            if error.errno != errno.EEXIST or is_taken or time.monotonic() > deadline:
                raise
        work.check()
        time.sleep(0.1)
