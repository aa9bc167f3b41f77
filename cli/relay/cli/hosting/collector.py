"""Keeps the garbage collector from walking a node's code, which stays for as long as the process does."""

import gc


def expect_loading() -> None:
    """Call it before the imports. Collection does not stop, since a start may wait long for its database."""
    gc.set_threshold(500_000)


def keep_what_is_loaded() -> None:
    gc.freeze()
    gc.set_threshold(20_000)
