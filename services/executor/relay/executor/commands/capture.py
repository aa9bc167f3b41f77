from relay.shared.hiding import MARGIN, hider

LIMIT = 1 << 20


class Capture:
    """A program's output, of which only the start and the end are kept."""

    def __init__(self, limit: int = LIMIT) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._count = 0

    @property
    def is_whole(self) -> bool:
        return self._count <= 2 * self._half

    def add(self, data: bytes) -> None:
        # Extra is kept at each cut, to tell whether a secret lies across it.
        room = self._half + MARGIN
        self._count += len(data)
        self._head += data[: room - len(self._head)]
        self._tail += data
        del self._tail[:-room]

    def text(self) -> str:
        if self.is_whole:
            rest = self._count - len(self._head)
            return _decoded(self._head + self._tail[len(self._tail) - rest :])
        head = hider.head(_decoded(self._head), len(_decoded(self._head[: self._half])))
        tail = hider.tail(_decoded(self._tail), len(_decoded(self._tail[-self._half :])))
        return f"{head}\n[… cut here; there were {self._count:,} bytes in all …]\n{tail}"


def last_line(text: str) -> str:
    return hider.tail(text.strip(), min(len(text.strip().rpartition("\n")[2].strip()), 300)).strip()


def _decoded(data: bytearray) -> str:
    # A file name that is not UTF-8 must come out as it went in.
    return data.decode(errors="surrogateescape")
