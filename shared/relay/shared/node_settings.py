"""The settings that administrators change while Relay runs. The executor stores them."""

from typing import Annotated, Self

from google.protobuf import json_format
from pydantic import BaseModel, ConfigDict, Field, model_validator

from relay.api.v1 import node_pb2


class Storage(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(min_length=1)
    path: str = Field(pattern="^/")
    marker: str = ""
    mount_point: str = Field("", pattern="^(/|$)")
    min_free_gb: float = Field(0, ge=0)
    file_mode: str = Field("", pattern="^(0?[0-7]{3})?$")
    aliases: dict[str, str] = {}


class NodeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    job_cap: int = Field(64, ge=1)
    queue_limit: int = Field(100_000, ge=1)
    poll_seconds: float = Field(1, ge=0.05)
    pools: dict[str, Annotated[int, Field(ge=1)]] = {}
    storages: list[Storage] = []
    confine_to_storages: bool = False
    retention_days: float = Field(30, gt=0, le=36_500)
    ffmpeg_folder: str = ""
    allow_link_local: bool = False
    paused: bool = False

    @model_validator(mode="after")
    def _storage_names_differ(self) -> Self:
        if len({storage.name for storage in self.storages}) < len(self.storages):
            raise ValueError("two storages have the same name")
        return self

    def pool_size(self, pool: str) -> int:
        """A pool that nobody has sized runs one step at a time, which cannot overload anything."""
        return self.pools.get(pool, 1)

    def to_proto(self) -> node_pb2.NodeSettings:
        return json_format.ParseDict(self.model_dump(), node_pb2.NodeSettings())
