"""Put on a node's PYTHONPATH, this holds a sequence's step just before a chosen call to the disk.

$HOLDS/seq-7 says which call: the step's number, the call's, and the calls that count. The step goes on when
that file is gone. $WITHOUT takes a safeguard out, to show that the sequences notice.
"""

import collections
import os
import re
import threading
import time
from pathlib import Path

CALLS = ("open", "write", "fsync", "utime", "mkdir", "rename", "replace", "link", "unlink", "rmdir")
_calls = collections.Counter()
_thread = threading.local()


def _watch(name):
    real = getattr(os, name)

    def watched(*arguments, **options):
        if threading.current_thread().name == "files":
            if named := re.search(r"/(seq-[0-9]+)/", str(arguments[0])):
                _thread.order = Path(os.environ["HOLDS"], named[1])
            if hasattr(_thread, "order"):
                sets_aside = name == "rename" and str(arguments[1]).endswith(".relay-aside")
                _count(_thread.order, "aside" if sets_aside else name)
        return real(*arguments, **options)

    setattr(os, name, watched)


def _count(order, name):
    try:
        step, hold_at, *counted = order.read_text().split()
    except FileNotFoundError:
        return
    if name in counted:
        _calls[order, step] += 1
        if _calls[order, step] == int(hold_at):
            order.with_suffix(".held").write_text(name)
            while order.exists():
                time.sleep(0.1)


def _without_same_file_check():
    """All that tells a copy from its source under another name, the name aside included."""
    from relay.executor.files import asides, delete, destination, last_look, respelling
    from relay.shared.files import placing, removal

    delete.is_same_file = placing.is_same_file = last_look._is_the_source = lambda *_: False
    destination.are_one_place = respelling.are_one_place = lambda *_: False
    asides.aside_name = lambda name, mark: name
    removal.set_aside = removal.put_back = lambda source: source.path


def _without_last_look():
    from relay.executor.files import last_look

    last_look.look = lambda *_: False


for _name in CALLS:
    _watch(_name)
if _without := os.environ.get("WITHOUT"):
    {"same-file-check": _without_same_file_check, "last-look": _without_last_look}[_without]()
