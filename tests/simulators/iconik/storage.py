"""The cloud storage behind signed URLs. Bytes go to disk as they arrive, so size does not matter."""

import asyncio
import hashlib
import hmac
import shutil
from urllib.parse import unquote, urlencode
from xml.etree import ElementTree

from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse

from tests.simulators.iconik.state import new_id

B2_TOKEN = "simulated-b2-upload-token"
S3_XML = "http://s3.amazonaws.com/doc/2006-03-01/"


class StorageError(Exception):
    def __init__(self, status, code):
        self.response = Response(f"<Error><Code>{code}</Code></Error>", status, media_type="application/xml")


def signed_url(tenant, file_id, operation, **query):
    path = f"/storage/{file_id}/{operation}/"
    query["expires"] = tenant.clock.now() + tenant.switches.signed_url_seconds
    return f"{tenant.url}{path}?{urlencode({**query, 'signature': _signature(path, query)})}"


def _signature(path, query):
    return hmac.new(b"simulated", f"{path}?{urlencode(query)}".encode(), "sha256").hexdigest()


async def serve(tenant, request):
    query = dict(request.query_params)
    method, handler = OPERATIONS.get(request.path_params["operation"], (None, None))
    try:
        if "Auth-Token" in request.headers or "App-ID" in request.headers:
            raise StorageError(400, "UnexpectedIconikHeaders")
        if query.pop("signature", None) != _signature(request.url.path, query) or method != request.method:
            raise StorageError(403, "SignatureDoesNotMatch")
        if float(query["expires"]) < tenant.clock.now():
            raise StorageError(403, "ExpiredToken")
        response = await handler(tenant, request, request.path_params["file_id"])
    except StorageError as error:
        return error.response
    except ClientDisconnect:
        return Response(status_code=400)
    request.scope["received"].notes["applied"] = method != "GET"
    return response


async def _store(request, target, algorithm="md5", expected=None):
    """Like the real ones, this storage keeps an object only if all of it arrived."""
    if "Content-Length" not in request.headers:
        raise StorageError(411, "MissingContentLength")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial, digest = target.with_name(new_id()), hashlib.new(algorithm)
    try:
        with partial.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
                digest.update(chunk)
        if expected not in (None, digest.hexdigest()):
            raise StorageError(400, "BadDigest")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return f'"{digest.hexdigest()}"'


async def _put(tenant, request, file_id, status=200):
    if int(request.headers.get("Content-Length", 0)) > tenant.switches.largest_put:
        raise StorageError(400, "EntityTooLarge")
    return Response(None, status, {"ETag": await _store(request, tenant.stored_path(file_id))})


async def _put_azure(tenant, request, file_id):
    if request.headers.get("x-ms-blob-type") != "BlockBlob":
        raise StorageError(400, "MissingRequiredHeader")
    return await _put(tenant, request, file_id, 201)


async def _start_gcs(tenant, request, file_id):
    if request.headers.get("x-goog-resumable") != "start":
        raise StorageError(403, "SignatureDoesNotMatch")
    return Response(None, 201, {"Location": signed_url(tenant, file_id, "session")})


async def _post_b2(tenant, request, file_id):
    headers = request.headers
    if headers.get("Authorization") != B2_TOKEN:
        raise StorageError(401, "BadAuthToken")
    name = f"{file_id}/{tenant.files[file_id]['name']}"
    if unquote(headers.get("X-Bz-File-Name", "")) != name or "X-Bz-Content-Sha1" not in headers:
        raise StorageError(400, "BadRequest")
    await _store(request, tenant.stored_path(file_id), "sha1", headers["X-Bz-Content-Sha1"])
    return Response("{}", media_type="application/json")


async def _start_multipart(tenant, request, file_id):
    upload_id = new_id()
    tenant.open_uploads[upload_id] = file_id
    tag = "InitiateMultipartUploadResult"
    return Response(f'<{tag} xmlns="{S3_XML}"><UploadId>{upload_id}</UploadId></{tag}>')


def _parts_folder(tenant, request, file_id):
    if tenant.open_uploads.get(request.query_params["uploadId"]) != file_id:
        raise StorageError(404, "NoSuchUpload")
    return tenant.stored_path(file_id).with_name(request.query_params["uploadId"])


async def _put_part(tenant, request, file_id):
    part = _parts_folder(tenant, request, file_id) / request.query_params["partNumber"]
    etag = await _store(request, part)
    part.with_suffix(".etag").write_text(etag)
    return Response(headers={"ETag": etag})


async def _complete(tenant, request, file_id):
    folder, parts = _parts_folder(tenant, request, file_id), []
    for listed in ElementTree.fromstring(await request.body()):
        parts.append(folder / listed.findtext("{*}PartNumber"))
        etag = parts[-1].with_suffix(".etag")
        if not etag.exists() or etag.read_text() != listed.findtext("{*}ETag"):
            raise StorageError(400, "InvalidPart")
    if any(part.stat().st_size < tenant.switches.smallest_part for part in parts[:-1]):
        raise StorageError(400, "EntityTooSmall")
    await asyncio.to_thread(_join, parts, tenant.stored_path(file_id))
    await _abort(tenant, request, file_id)
    return Response(f'<CompleteMultipartUploadResult xmlns="{S3_XML}"/>')


def _join(parts, target):
    with target.open("wb") as whole:
        for part in parts:
            with part.open("rb") as file:
                shutil.copyfileobj(file, whole)
            part.unlink()


async def _abort(tenant, request, file_id):
    shutil.rmtree(_parts_folder(tenant, request, file_id), ignore_errors=True)
    del tenant.open_uploads[request.query_params["uploadId"]]
    return Response(status_code=204)


async def _download(tenant, request, file_id):
    stored = tenant.stored_path(file_id)
    if not stored.exists():
        raise StorageError(404, "NoSuchKey")
    size, start, status, headers = stored.stat().st_size, 0, 200, {}
    end = size
    if tenant.switches.ranges and "Range" in request.headers:
        first, _, last = request.headers["Range"].removeprefix("bytes=").partition("-")
        start, end, status = int(first), min(int(last or size) + 1, size), 206
        if start >= size:
            raise StorageError(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"

    def chunks():
        with stored.open("rb") as file:
            file.seek(start)
            while chunk := file.read(min(1 << 20, end - file.tell())):
                yield chunk

    if tenant.storage["method"] == "B2":
        headers["X-Bz-Content-Sha1"] = await asyncio.to_thread(_digest, stored, "sha1")
    else:
        headers["ETag"] = '"' + await asyncio.to_thread(_digest, stored, "md5") + '"'
    return StreamingResponse(chunks(), status, {**headers, "Content-Length": str(end - start)})


def _digest(path, algorithm):
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


OPERATIONS = {
    "s3": ("PUT", _put),
    "azure": ("PUT", _put_azure),
    "gcs": ("POST", _start_gcs),
    "session": ("PUT", _put),
    "b2": ("POST", _post_b2),
    "start": ("POST", _start_multipart),
    "part": ("PUT", _put_part),
    "complete": ("POST", _complete),
    "abort": ("DELETE", _abort),
    "download": ("GET", _download),
}
