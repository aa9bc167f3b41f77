"""Holds one HTTP connection to limits of size and time, which uvicorn does not have.

uvicorn with httptools keeps headers of any size, waits for them for ever, and queues any number of pipelined
requests. So the bytes pass a second parser here first, which only notes how far the request has come.
"""

import asyncio
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

import httptools
from prometheus_client import Counter

from relay.shared import jsontext, listening

# The request line and headers together. Also a chunk's size line, and the trailers.
LARGEST_HEADERS = 64 << 10
MOST_PIPELINED = 32
SILENCE_SECONDS = 20
# From the end of an answer: to read it, and to finish a body that was not wanted.
ANSWER_SECONDS = 120
# For a refusal to leave, and for a caller to finish while Relay stops.
PARTING_SECONDS = 2
DROPPED = Counter("relay_connections_dropped", "HTTP callers that Relay hung up on.", ["cause"])
# Headers up to the name of one that offers another protocol, as Java's client does by default.
_UP_TO_UPGRADE = re.compile(rb"(?:[^\r\n]++\r\n)+?upgrade(?=:)", re.IGNORECASE)


class Connection(asyncio.Protocol):
    """Stands between a transport and uvicorn's protocol. Times are read from `now`, its listener's clock."""

    def __init__(
        self,
        make_protocol: Callable[["Connection"], Any],
        now: Callable[[], float],
        on_end: Callable[["Connection"], None],
    ) -> None:
        self._protocol = make_protocol(self)
        self._now, self._on_end = now, on_end
        self._parser: Any = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self._transport: asyncio.Transport | None = None
        self._opening: asyncio.Task[None] | None = None
        # When the present wait for the caller began: for a request, or for the reading of an answer.
        self.since = self._heard_at = now()
        # Bytes since the request last got further.
        self._unparsed = 0
        self._unanswered = 0
        self._in_headers, self._in_body = True, False
        self._has_spoken = self._write_paused = self._refused = False

    def open(self, opening: asyncio.Task[None]) -> None:
        """`opening` makes the transport, which with TLS takes a handshake."""
        self._opening = opening
        opening.add_done_callback(self._opened)

    @property
    def waits_for_caller(self) -> bool:
        return not self._unanswered or self._write_paused or self._refused or self._waits_for_body

    def answered(self) -> None:
        self._unanswered -= 1
        self.since = self._heard_at = self._now()

    def check(self) -> None:
        """Hangs up if the caller is overdue."""
        now = self._now()
        waited = now - self.since
        if self._refused:
            if waited > PARTING_SECONDS:
                self.abort()
        elif self._write_paused:
            if waited > ANSWER_SECONDS:
                self.abort("answer_unread")
        elif self._waits_for_body:
            if now - self._heard_at > SILENCE_SECONDS:
                self._refuse(408, "body_stalled", f"No more of the body came for {SILENCE_SECONDS} seconds.")
        elif self._unanswered:
            self._heard_at = now
        elif self._in_headers and waited > listening.HEADER_SECONDS:
            if self._has_spoken:
                cause = f"The headers did not arrive within {listening.HEADER_SECONDS} seconds."
                self._refuse(408, "headers_late", cause)
            else:
                # A browser opens connections ahead of need, and would take a refusal for its next answer.
                self.abort("silent")
        elif waited > ANSWER_SECONDS or (self._in_body and now - self._heard_at > SILENCE_SECONDS):
            self.abort("body_stalled" if self._in_body else "answer_unread")

    def finish(self) -> None:
        """Closes after the answer that is under way, if there is one."""
        if self._transport:
            self._protocol.shutdown()
        else:
            self.abort()

    def abort(self, cause: str = "") -> None:
        if cause:
            DROPPED.labels(cause).inc()
        if self._transport:
            self._transport.abort()
        elif self._opening:
            self._opening.cancel()
        self._on_end(self)

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._protocol.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self._transport:
            self._protocol.connection_lost(error)
        # Both refer back to this object, which would wait for the garbage collector.
        self._protocol = self._parser = self._transport = None
        self._on_end(self)

    def data_received(self, data: bytes) -> None:
        self._has_spoken, self._heard_at = True, self._now()
        # httptools throws away the body of such a request, so the offer must not reach it.
        if not self._in_body and (offer := _UP_TO_UPGRADE.match(data)):
            data = offer[0] + b"-Ignored" + data[offer.end() :]
        start = 0
        while start < len(data) and not self._refused:
            piece = data[start : start + LARGEST_HEADERS - self._unparsed]
            start += len(piece)
            self._unparsed += len(piece)
            try:
                self._parser.feed_data(piece)
            except httptools.HttpParserUpgrade:
                self._in_body = True
                self._refuse(400, "upgrade", "Relay speaks HTTP/1.1 here. Send the request without Upgrade.")
                return
            except httptools.HttpParserError:
                pass  # uvicorn meets the same error, and answers it.
            if self._unparsed >= LARGEST_HEADERS:
                self._refuse(
                    431, "headers_large", f"The headers are larger than {LARGEST_HEADERS >> 10} KiB."
                )
            elif self._unanswered > MOST_PIPELINED:
                self._refuse(429, "pipelined", f"More than {MOST_PIPELINED} requests were sent at once.")
        if not self._refused:
            self._protocol.data_received(data)

    def pause_writing(self) -> None:
        self._write_paused, self.since = True, self._now()
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._write_paused = False
        self._protocol.resume_writing()

    # What httptools calls.

    def on_message_begin(self) -> None:
        if not self._in_headers:
            self._in_headers, self.since = True, self._now()

    def on_headers_complete(self) -> None:
        self._in_headers, self._in_body, self._unparsed = False, True, 0
        self._unanswered += 1

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0

    def on_message_complete(self) -> None:
        self._in_body, self._unparsed = False, 0

    @property
    def _waits_for_body(self) -> bool:
        """Not while uvicorn holds the body back, because Relay has not asked for it yet."""
        return (
            self._in_body and self._unanswered == 1 and bool(self._transport and self._transport.is_reading())
        )

    def _opened(self, opening: asyncio.Task[None]) -> None:
        self._opening = None
        if not self._transport:
            self._on_end(self)

    def _refuse(self, status: int, cause: str, sentence: str) -> None:
        assert self._transport
        DROPPED.labels(cause).inc()
        self._refused, self.since = True, self._now()
        # Behind an answer that is still due, the refusal would pass for that answer.
        if self._unanswered == self._in_body and not self._transport.is_closing():
            self._transport.write(_refusal(status, sentence))
        self._transport.close()


def _refusal(status: int, sentence: str) -> bytes:
    """The path may not be known yet, so it has the fields of a webhook's refusal and of the API's."""
    code = {400: "invalid_argument", 408: "deadline_exceeded"}.get(status, "resource_exhausted")
    body = jsontext.dumps({"accepted": False, "error": sentence, "code": code, "message": sentence})
    headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{headers}\r\n\r\n{body}".encode()
