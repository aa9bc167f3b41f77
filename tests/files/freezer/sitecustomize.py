"""Put on a node's PYTHONPATH, this stops a file step for good just before a chosen call that changes a disk.

A step whose paths lie in a folder named `…-at-7` stops before its seventh such call. One kill of the node
then leaves each of many jobs as a crash at that instant would. Notes go to the folder $FREEZER_NOTES.
"""

import collections
import os
import re
import threading

CHANGES = ("open", "write", "fsync", "utime", "rename", "replace", "link", "unlink", "mkdir", "rmdir")
_calls = collections.Counter()
_thread = threading.local()


def _watch(name):
    real = getattr(os, name)

    def watched(*arguments, **options):
        if threading.current_thread().name == "files":
            if named := re.search(r"/([a-z_]+-at-([0-9]+))/", str(arguments[0])):
                _thread.case = named[1], int(named[2])
            if name in CHANGES and hasattr(_thread, "case"):
                _count(*_thread.case)
        return real(*arguments, **options)

    setattr(os, name, watched)


def _count(case, stop_at):
    _calls[case] += 1
    with open(os.path.join(os.environ["FREEZER_NOTES"], case), "w") as note:
        note.write("frozen" if _calls[case] == stop_at else str(_calls[case]))
    if _calls[case] == stop_at:
        threading.Event().wait()


for _name in (*CHANGES, "lstat"):
    _watch(_name)
