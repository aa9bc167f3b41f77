from google.protobuf import json_format
from pydantic import ValidationError

from relay.api.v1 import node_pb2 as api
from relay.api.v1 import node_pb2_grpc
from relay.executor.jobs.slots import POOL
from relay.executor.node.settings_store import store_settings, stored_settings
from relay.executor.node.stats import read_stats
from relay.executor.parts import Parts
from relay.executor.storages.mounts import forget_mount, remember_mounts
from relay.shared.database import Tx
from relay.shared.errors import Invalid
from relay.shared.node_settings import NodeSettings
from relay.shared.rpc import Context
from relay.shared.steps.perform import describe_invalid


class NodeServicer(node_pb2_grpc.NodeServiceServicer):
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    async def GetSettings(self, request: api.GetSettingsRequest, context: Context) -> api.GetSettingsResponse:
        return api.GetSettingsResponse(settings=(await self._parts.database.read(stored_settings)).to_proto())

    async def UpdateSettings(
        self, request: api.UpdateSettingsRequest, context: Context
    ) -> api.UpdateSettingsResponse:
        given = json_format.MessageToDict(
            request.settings, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
        )
        if unknown := set(request.fields) - given.keys():
            raise Invalid(f"There is no setting {min(unknown)}. The settings are: {', '.join(given)}.")
        changes = {name: given[name] for name in request.fields or given}

        def update(tx: Tx) -> NodeSettings:
            try:
                settings = NodeSettings.model_validate(stored_settings(tx).model_dump() | changes)
            except ValidationError as error:
                raise Invalid(f"The settings were not changed. {describe_invalid(error)}") from None
            store_settings(tx, settings)
            self._parts.slots.advance_all(tx, POOL)
            return settings

        settings = await self._parts.configuration.change(update)
        if "storages" in changes:
            await remember_mounts(self._parts.configuration)
        return api.UpdateSettingsResponse(settings=settings.to_proto())

    async def ForgetMount(self, request: api.ForgetMountRequest, context: Context) -> api.ForgetMountResponse:
        await forget_mount(self._parts.configuration, request.storage)
        return api.ForgetMountResponse()

    async def GetStats(self, request: api.GetStatsRequest, context: Context) -> api.GetStatsResponse:
        if not 0 <= request.hours <= 24 * 36_500:
            raise Invalid("The span must be a positive number of hours.")
        return await self._parts.database.read(
            lambda tx: read_stats(tx, request.workflow, request.hours or 24)
        )
