"""Which webhook listens on which path."""

from collections import defaultdict
from dataclasses import dataclass

from relay.api.v1 import intake_pb2
from relay.shared import jsontext, rpc
from relay.trigger.hooks.addresses import WEBHOOK, path_of
from relay.trigger.intake import Intake


@dataclass(frozen=True)
class Route:
    workflow: str
    slug: str
    path: str
    # None only for an explicit `auth: none`.
    credential: str | None
    test_only: bool
    awaits_test: bool

    @classmethod
    def of(cls, trigger: intake_pb2.ArmedTrigger) -> "Route":
        settings = jsontext.loads(trigger.settings_json) or {}
        credential = settings.get("credential") or (None if settings.get("auth") == "none" else "")
        return cls(
            trigger.workflow,
            trigger.slug,
            path_of(trigger),
            credential,
            trigger.test_only,
            bool(trigger.test_id),
        )


class Routes:
    """As of one snapshot."""

    def __init__(self, intake: Intake) -> None:
        def seniority(route: Route) -> tuple[bool, float, str, str]:
            workflow = intake.workflows.get(route.workflow)
            since = rpc.moment_of(workflow.enabled_at) if workflow else 0
            return route.test_only, since, route.workflow, route.slug

        claims = defaultdict(list)
        for route in sorted((Route.of(each) for each in intake.armed if each.type == WEBHOOK), key=seniority):
            claims[route.path].append(route)
        # In the order to try them: a draft under test stands in front of its own saved webhook only.
        self.listening: dict[str, list[Route]] = {
            path: [*(each for each in others if each.test_only and each.workflow == holder.workflow), holder]
            for path, (holder, *others) in claims.items()
        }
        # Armed or not, so that a caller who is turned away still shows in a feed.
        self.saved: dict[str, Route] = {
            path_of(each): Route.of(each)
            for workflow in intake.workflows.values()
            for each in workflow.triggers
            if each.type == WEBHOOK
        }

    def conflict(self, route: Route) -> str:
        listening = self.listening.get(route.path, [route])
        if any((each.workflow, each.slug) == (route.workflow, route.slug) for each in listening):
            return ""
        holder = listening[-1]
        return f"The path '{route.path}' is held by '{holder.slug}' of '{holder.workflow}'. Choose another."
