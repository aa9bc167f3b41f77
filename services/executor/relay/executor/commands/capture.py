from relay.shared.hiding import hider

LIMIT = 1 << 20
# Extra is kept at each cut until secrets have been hidden, so that no cut leaves half of one showing.
_MARGIN = 32 << 10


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
        room = self._half + _MARGIN
        self._count += len(data)
        self._head += data[: room - len(self._head)]
        self._tail += data
        del self._tail[:-room]

    def text(self) -> str:
        if self.is_whole:
            rest = self._count - len(self._head)
            return _hidden(self._head + self._tail[len(self._tail) - rest :])
        head, tail = _hidden(self._head)[:-_MARGIN], _hidden(self._tail)[_MARGIN:]
        return f"{head}\n[… cut here; there were {self._count:,} bytes in all …]\n{tail}"


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[-300:]


def _hidden(data: bytearray) -> str:
    # A file name that is not UTF-8 must come out as it went in.
    return hider.hide(data.decode(errors="surrogateescape"))
