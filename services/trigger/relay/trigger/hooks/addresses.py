"""Where webhooks and Iconik clicks arrive."""

from urllib.parse import quote

from relay.api.v1 import intake_pb2
from relay.shared import jsontext
from relay.shared.config import Config
from relay.shared.hook_answers import CLICKS, HOOKS

WEBHOOK = "trigger.webhook"
ICONIK_JOB = "trigger.iconik_job"


def path_of(trigger: intake_pb2.ArmedTrigger) -> str:
    settings = jsontext.loads(trigger.settings_json) or {}
    return str(settings.get("path") or "").strip("/") or trigger.workflow


def webhook_url(config: Config, path: str) -> str:
    return config.webhook_url + HOOKS + quote(path)


def click_url(config: Config, job_type: str) -> str:
    return config.webhook_url + CLICKS + quote(job_type)
