"""How the gateway and the trigger service answer webhooks and Iconik clicks."""

from relay.api.v1 import hooks_pb2
from relay.shared import jsontext

HOOKS = "/hooks/"
CLICKS = "/iconik/"
LARGEST_BODY = 1 << 20
_RETRY_AFTER_SECONDS = {429: 30, 503: 5}


def acceptance(workflow: str, job_id: str, *, rehearsal: bool = False) -> hooks_pb2.HookAnswer:
    body = {"accepted": True, "workflow": workflow, "run_id": job_id}
    if rehearsal:
        body["rehearsal"] = True
    return hooks_pb2.HookAnswer(status=202, body=jsontext.dumps(body).encode())


def refusal(status: int, cause: str) -> hooks_pb2.HookAnswer:
    return hooks_pb2.HookAnswer(
        status=status,
        body=jsontext.dumps({"accepted": False, "error": cause}).encode(),
        retry_after_seconds=_RETRY_AFTER_SECONDS.get(status, 0),
    )
