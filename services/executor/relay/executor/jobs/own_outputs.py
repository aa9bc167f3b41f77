"""The files that a workflow's jobs wrote, so that they do not fire its own watch folder."""

import hashlib
import os
from collections.abc import Sequence

from sqlalchemy import select

from relay.api.v1 import intake_pb2
from relay.executor.tables import own_outputs
from relay.shared import clock
from relay.shared.database import Tx, upsert

_AT_ONCE = 2000


def note_own_output(tx: Tx, workflow: str, path: str, size: int, modified_ns: int) -> None:
    digest = _digest(workflow, os.fsencode(path), size, modified_ns)
    upsert(tx, own_outputs, {"digest": digest, "written_at": clock.now()})


def own_among(tx: Tx, workflow: str, files: Sequence[intake_pb2.SourceFile]) -> list[bytes]:
    paths = {_digest(workflow, file.path, file.size, file.modified_ns): file.path for file in files}
    digests = list(paths)
    return [
        paths[digest]
        for start in range(0, len(digests), _AT_ONCE)
        for digest in tx.scalars(
            select(own_outputs.c.digest).where(own_outputs.c.digest.in_(digests[start : start + _AT_ONCE]))
        )
    ]


def _digest(workflow: str, path: bytes, size: int, modified_ns: int) -> str:
    # By name, since a step and a watch folder may reach one folder through different links; and in whole
    # seconds, which is all that some shares keep.
    facts = f"{workflow}/{size}/{modified_ns // 10**9}/".encode() + os.path.basename(path)
    return hashlib.sha256(facts).hexdigest()[:32]
