from relay.connectors.http.exchange import Exchange
from relay.connectors.http.replies import outputs_of
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared.credential_kinds import HttpValues
from relay.shared.steps.types.http import HTTP_REQUEST, HttpAnswer, HttpRequest


@runs(HTTP_REQUEST)
async def request(settings: HttpRequest, step: RemoteStep) -> HttpAnswer:
    credential = await step.credential(settings.credential, HttpValues) if settings.credential else None
    reply = await Exchange(settings, step, credential).run()
    if "path" in reply:
        step.carry(reply["path"], reply["size"])
    return outputs_of(reply, step)
