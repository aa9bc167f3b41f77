"""What Relay notes about a file to tell whether it has changed."""

import os
import struct
from typing import NamedTuple, Self

# Dates are kept modulo 2**64 ns: they are only ever compared, and a file may claim any year.
WRAP = 2**64 - 1
PACKED = struct.Struct("<QQQQ")


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def pack(self) -> bytes:
        return PACKED.pack(self.size, self.modified_ns & WRAP, self.changed_ns & WRAP, self.inode)

    def same_content(self, other: "Stamp") -> bool:
        """True when at most permissions, tags or links differ."""
        return self.size == other.size and not (self.modified_ns - other.modified_ns) & WRAP

    def same_file(self, other: "Stamp") -> bool:
        """True for the very same file. The inode is left out, because a remounted share renumbers."""
        return self.same_content(other) and not (self.changed_ns - other.changed_ns) & WRAP
