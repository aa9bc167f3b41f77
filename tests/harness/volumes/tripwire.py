"""Kills a share's server at a chosen point in its talk with the mount."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

from tests.harness.ports import free_port


class Tripwire:
    """Stands in front of a server, and is mounted in its place: `Samba(Tripwire(smbd))`.

    Each piece that passes, request or answer, is a moment. So the server can die before it hears a request,
    halfway through a long one, or with a request carried out and its answer lost.
    """

    def __init__(self, server):
        self._server, self._lock = server, threading.Lock()
        self.port = free_port()
        self.arm(None)

    def __getattr__(self, name):
        return getattr(self._server, name)

    def __enter__(self):
        self._listener = _Listener((self.host, self.port), lambda client, *_: self._carry(client))
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.arm(None)
        self._listener.shutdown()
        self._listener.server_close()

    def arm(self, moment):
        """Counts moments from nought again, and kills the server at this one. None is never."""
        with self._lock:
            self.moments, self._fatal, self.tripped = 0, moment, False

    def _carry(self, client):
        with suppress(OSError), socket.create_connection((self.host, self._server.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other = {client: server, server: client}
            waiting = select.poll()
            for end in other:
                waiting.register(end, select.POLLIN)
            while True:
                end = client if waiting.poll()[0][0] == client.fileno() else server
                if not (piece := end.recv(1 << 16)) or self._trips():
                    return
                other[end].sendall(piece)

    def _trips(self):
        with self._lock:
            self.moments += 1
            if self.moments != self._fatal:
                return False
            self._server.stop()
            self.tripped = True
            return True


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 100
