"""The public API, read from the protos. HTTP and gRPC are both served from this one table."""

import importlib
import pkgutil
from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

import relay.api.v1
from relay.api.v1 import roles_pb2
from relay.shared.config import ServiceName

# The executor serves all the others.
_HOMES: dict[str, ServiceName] = {
    "AccessService": "gateway",
    "HookService": "trigger",
    "SourceService": "trigger",
    "TriggerService": "trigger",
    "CatdvService": "connectors",
    "CredentialService": "connectors",
    "IconikService": "connectors",
}
_READING = ("Get", "List", "Check", "Compare", "Count", "EditDraft", "Explain", "Preview", "Search")


@dataclass(frozen=True)
class Method:
    # Such as relay.api.v1.JobService.
    service: str
    name: str
    role: int
    home: ServiceName
    request: type[Message]
    response: type[Message]

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"

    @property
    def only_reads(self) -> bool:
        """Such a call may be repeated, and is left out of the audit log."""
        return self.name.startswith(_READING)


@cache
def public_methods() -> dict[str, Method]:
    """By path. An RPC with no role is internal, and is not here."""
    names = [module.name for module in pkgutil.iter_modules(relay.api.v1.__path__)]
    files = [importlib.import_module(f"relay.api.v1.{name}") for name in names if name.endswith("_pb2")]
    services = [service for file in files for service in file.DESCRIPTOR.services_by_name.values()]
    methods = [_method(each) for service in services for each in service.methods]
    return {method.path: method for method in methods if method.role}


def _method(descriptor: MethodDescriptor) -> Method:
    service = descriptor.containing_service
    options: Any = descriptor.GetOptions()
    return Method(
        service.full_name,
        descriptor.name,
        options.Extensions[roles_pb2.role],
        _HOMES.get(service.name, "executor"),
        GetMessageClass(descriptor.input_type),
        GetMessageClass(descriptor.output_type),
    )
