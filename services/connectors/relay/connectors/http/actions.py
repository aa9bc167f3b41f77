from relay.connectors.http.exchange import Exchange
from relay.connectors.http.replies import outputs_of
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared.credential_kinds import HttpValues
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.result import Done
from relay.shared.steps.types.http import HTTP_REQUEST, HttpRequest


@runs(HTTP_REQUEST)
async def request(settings: HttpRequest, step: RemoteStep) -> Done:
    credential = await step.credential(settings.credential, HttpValues) if settings.credential else None
    reply = await Exchange(settings, step, credential).run()
    if not reply["status"]:
        return _without_answer(settings)
    if "path" in reply:
        step.carry(reply["path"], reply["size"])
    return Done(await outputs_of(reply, step), item=step.carried)


def _without_answer(settings: HttpRequest) -> Done:
    """A person has said that the write was applied. An empty body must not pass for the server's."""
    if settings.save_to is not None:
        message = (
            f"The write was applied, but its answer is lost, so nothing was saved as {settings.save_to}."
        )
        raise StepFailed(ErrorKind.BAD_RESPONSE, message, maybe_applied=True)
    return Done({"status": 0})
