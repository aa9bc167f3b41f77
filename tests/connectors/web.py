"""A web service that accepts anything, and the steps that call it."""

import hashlib

import trustme
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from tests.simulators.server import LoopbackServer


async def answer_ok(scope, receive, send):
    digest = hashlib.sha256()
    try:
        async for piece in Request(scope, receive).stream():
            digest.update(piece)
    except ClientDisconnect:
        return
    scope["received"].notes["sha256"] = digest.hexdigest()
    await JSONResponse({"ok": True})(scope, receive, send)


def secure_server(folder):
    """Its `authority` is the PEM text of the private authority that signed its certificate."""
    authority, file = trustme.CA(), folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    server = LoopbackServer(answer_ok, ssl_certfile=str(file))
    server.authority = authority.cert_pem.bytes().decode()
    return server


def http(url, method="GET", *, next=None, **settings):
    step = {"type": "http.request", "with": {"method": method, "url": url, **settings}}
    return step | ({"next": next} if next else {})


def log(message="reached"):
    return {"type": "log", "with": {"message": message}}


async def call(node, url, method="GET", *, payload=None, **settings):
    """The history of a job's one request."""
    return (await node.run({"call": http(url, method, **settings)}, payload)).step["call"]


def ending(step):
    return step.error.kind if step.error else step.status


async def entries_of(node, job_id):
    return [entry for entry in await node.attention() if entry.job_id == job_id]
