"""What Relay notes about a file to tell whether it has changed."""

import struct

from relay.shared.files import sources

# Dates are kept modulo 2**64 ns: they are only ever compared, and a file may claim any year.
WRAP = 2**64 - 1
PACKED = struct.Struct("<QQQQ")


class Stamp(sources.Stamp):
    __slots__ = ()

    def pack(self) -> bytes:
        return PACKED.pack(self.size, self.modified_ns & WRAP, self.changed_ns & WRAP, self.inode)

    def same_content(self, other: "Stamp") -> bool:
        """True when at most permissions, tags or links differ."""
        return self.size == other.size and not (self.modified_ns - other.modified_ns) & WRAP

    def same_file(self, other: "Stamp") -> bool:
        """True for the very same file. The inode is left out, because a remounted share renumbers."""
        return self.same_content(other) and not (self.changed_ns - other.changed_ns) & WRAP
