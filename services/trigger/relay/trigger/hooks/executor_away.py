"""What an outside caller is told with a 503."""

from relay.shared import rpc

EXECUTOR_AWAY = "Relay's executor service cannot be reached. Try again shortly."


def why_away(error: Exception) -> str:
    """Relay's own causes are sentences. gRPC's are not, and hold internal addresses."""
    cause = rpc.explain(error)[1]
    return cause if cause.endswith(".") else EXECUTOR_AWAY
