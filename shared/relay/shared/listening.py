"""The limits that every listener has, HTTP or gRPC."""

import resource

MOST_CONNECTIONS = 1000
# For the TLS handshake and a request's headers.
HEADER_SECONDS = 10
BODY_SECONDS = 120
# A process has up to seven listeners, and its jobs need descriptors too.
_SHARE_OF_OPEN_FILES = 10


def connection_cap() -> int:
    """For one listener."""
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if open_files == resource.RLIM_INFINITY:
        return MOST_CONNECTIONS
    return min(MOST_CONNECTIONS, open_files // _SHARE_OF_OPEN_FILES)
