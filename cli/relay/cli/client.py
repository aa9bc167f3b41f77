"""A node's gRPC API, with replies as plain data in the form that `--json` prints."""

import importlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relay.cli.output import Row
from relay.shared import errors

if TYPE_CHECKING:
    from google.protobuf.message import Message

_ERRORS: dict[str, type[errors.RelayError]] = {
    "INVALID_ARGUMENT": errors.Invalid,
    "NOT_FOUND": errors.NotFound,
    "UNAUTHENTICATED": errors.Unauthenticated,
    "UNAVAILABLE": errors.Unavailable,
}
_FAULTS = ("INTERNAL", "UNKNOWN", "UNIMPLEMENTED", "DATA_LOSS", "ABORTED")
_OPTIONS = [
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_LONGEST_CALL_SECONDS = 120


class NoNode(errors.Unavailable):
    """Nothing answers where the node should be."""


class Client:
    def __init__(self, address: str, token: str, authority: str | None = None) -> None:
        """`authority` turns TLS on: the path of a certificate to trust, or empty for the usual ones."""
        import grpc

        self.address = address
        if not token.isascii() or not token.isprintable():
            raise errors.Invalid("The token holds characters that no Relay token has. Copy it again.")
        self._metadata = (("authorization", f"Bearer {token}"),)
        if authority is None:
            self._channel = grpc.insecure_channel(address, _OPTIONS)
        else:
            trusted = _read(Path(authority)).encode() if authority else None
            self._channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(trusted), _OPTIONS)

    def close(self) -> None:
        self._channel.close()

    def call(self, name: str, /, **fields: Any) -> Row:
        """`name` is a proto file and one of its RPCs, as in "jobs.ListJobs". Raises RelayError."""
        import grpc
        from google.protobuf.message_factory import GetMessageClass

        file, _, rpc_name = name.partition(".")
        (service,) = importlib.import_module(f"relay.api.v1.{file}_pb2").DESCRIPTOR.services_by_name.values()
        method = service.methods_by_name[rpc_name]
        try:
            request = GetMessageClass(method.input_type)(**fields)
        except UnicodeError as error:
            raise errors.Invalid("An argument is not valid UTF-8 text.") from error
        except ValueError as error:
            raise errors.Invalid(f"An argument cannot be used: {error}.") from error
        invoke: Any = self._channel.unary_unary(f"/{service.full_name}/{rpc_name}")
        try:
            reply = invoke(
                request.SerializeToString(), metadata=self._metadata, timeout=_LONGEST_CALL_SECONDS
            )
        except grpc.RpcError as error:
            raise self._explain(error.code().name, error.details() or "") from error
        return plain(GetMessageClass(method.output_type).FromString(reply))

    def pages(self, name: str, key: str, limit: int, /, **fields: Any) -> list[Row]:
        """Up to `limit` rows of a list that comes in pages."""
        rows: list[Row] = []
        token = ""
        while len(rows) < limit:
            page = self.call(name, page_size=min(limit - len(rows), 1000), page_token=token, **fields)
            rows += page[key]
            if not (token := page["next_page_token"]):
                break
        return rows[:limit]

    def _explain(self, code: str, details: str) -> errors.RelayError:
        if code == "DEADLINE_EXCEEDED":
            return errors.Unavailable(f"Relay at {self.address} did not answer in time.")
        # Relay's own refusals are sentences. gRPC's, about the connection, are not.
        if code in ("UNAVAILABLE", "CANCELLED") and not (details[:1].isupper() and details.endswith(".")):
            if any(word in details.lower() for word in ("ssl", "tls", "certificate")):
                return NoNode(f"TLS to {self.address} failed. Check the address and RELAY_TLS_AUTHORITY.")
            return NoNode(
                f"No Relay answers at {self.address}. Start one with relay up, or check the address."
            )
        if code in _FAULTS and code not in details:
            return errors.NotNow(f"The call to Relay at {self.address} failed with {code}. {details}".strip())
        return _ERRORS.get(code, errors.NotNow)(details or f"Relay refused the request ({code}).")


def find_node(data: Path | None, token: str = "") -> Client:
    """`--data` first, then RELAY_ADDRESS, then RELAY_DATA, then the user's data folder."""
    from relay.shared import data_folder

    address = os.environ.get("RELAY_ADDRESS", "").strip()
    # Beside RELAY_ADDRESS, RELAY_TOKEN is that node's, and not the one of the node that --data names.
    if not (data and address):
        token = token or os.environ.get("RELAY_TOKEN", "").strip()
    if data is None and address:
        if not token:
            raise errors.Invalid("RELAY_ADDRESS is set, so RELAY_TOKEN must hold an API token of that node.")
        scheme, _, target = address.rstrip("/").rpartition("://")
        authority = os.environ.get("RELAY_TLS_AUTHORITY", "")
        return Client(target, token, authority if authority or scheme in ("https", "grpcs") else None)
    folder = data or Path(os.environ.get("RELAY_DATA") or data_folder.default_data_folder())
    try:
        node = json.loads(_read(folder / data_folder.ADDRESSES))
    except (errors.NotFound, ValueError):
        raise NoNode(f"No Relay is running on {folder}. Start one with relay up, or give --data.") from None
    return Client(node["grpc"], token or _read(folder / data_folder.TOKEN).strip())


@contextmanager
def connect(data: Path | None, token: str = "") -> Iterator[Client]:
    client = find_node(data, token)
    try:
        yield client
    finally:
        client.close()


def call(data: Path | None, name: str, /, **fields: Any) -> Row:
    """For a command that needs just one call."""
    with connect(data) as node:
        return node.call(name, **fields)


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError as error:
        kind = errors.NotFound if isinstance(error, FileNotFoundError) else errors.NotNow
        raise kind(f"Relay cannot read {file}: {error.strerror}.") from None


def plain(message: "Message") -> Row:
    """`x_json` becomes `x`. Instants are ISO 8601 in UTC. What is not set is null, or {} for outputs."""
    from relay.shared import jsontext

    row: Row = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.name.endswith("_json"):
            value = value or ("{}" if field.name == "outputs_json" else "")
            row[field.name.removesuffix("_json")] = jsontext.loads(value)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            row[field.name] = {key: _plain_value(field, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            row[field.name] = [_plain_value(field, each) for each in value]
        elif field.message_type and not message.HasField(field.name):
            row[field.name] = None
        else:
            row[field.name] = _plain_value(field, value)
    return row


def _plain_value(field: Any, value: Any) -> Any:
    if field.enum_type:
        return field.enum_type.values_by_number[value].name.partition("_")[2].lower()
    if isinstance(value, bytes):
        return os.fsdecode(value)
    if hasattr(value, "ToDatetime"):
        return value.ToDatetime(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return plain(value) if hasattr(value, "DESCRIPTOR") else value
