"""Custom actions and webhooks: the calls that Iconik makes, here to loopback only."""

import asyncio
import copy
import threading
from urllib.parse import urlsplit

import httpx

from tests.simulators.iconik.api import Endpoints, Refusal, find
from tests.simulators.iconik.state import CLICK_TOKEN, SYSTEM_ID, USER_ID, new_id

endpoint = Endpoints()
ACTIONS = "assets/v1/custom_actions/"
ACTION = ACTIONS + "{context}/{action_id}/"
WEBHOOK = "notifications/v1/webhooks/{webhook_id}/"
CONTEXTS = (
    "ASSET",
    "BULK",
    "COLLECTION",
    "ASSET_SUBCLIP",
    "SAVED_SEARCH",
    "SHARED_ASSET",
    "SHARED_COLLECTION",
    "NONE",
)


def click_body(tenant, action_id, context="ASSET", **selection):
    """What a click sends. `selection` is `asset_ids`, `collection_ids` or any other field of it."""
    return {
        "context": context,
        "action_id": action_id,
        "user_id": USER_ID,
        "system_domain_id": SYSTEM_ID,
        "asset_ids": [],
        "collection_ids": [],
        "saved_search_ids": [],
        "metadata_view_id": None,
        "metadata_values": None,
        "date_created": tenant.timestamp().removesuffix("+00:00"),
        "auth_token": CLICK_TOKEN,
        **selection,
    }


def click(tenant, action_id, **selection):
    """Sends a click and returns the status of each delivery, None where nothing answered."""
    action = tenant.custom_actions[action_id]
    selection.setdefault("metadata_view_id", action["metadata_view"])
    body = click_body(tenant, action_id, action["context"], **selection)
    statuses = [_deliver(tenant, action, body) for _ in range(1 + tenant.switches.deliver_clicks_twice)]
    healthy = statuses[-1] is not None and statuses[-1] < 300
    action["status"] = "HEALTHY" if healthy else "FAILING"
    action["last_error"] = None if healthy else f"Delivery failed: {statuses[-1]}"
    return statuses


def notify(tenant, event_type, realm, operation, record):
    event = {"event_type": event_type, "realm": realm, "operation": operation, "object_id": record["id"]}
    for webhook in tenant.webhooks.values():
        if webhook["status"] == "ENABLED" and all(webhook.get(key) in (None, event[key]) for key in event):
            origin = {"system_domain_id": SYSTEM_ID, "user_id": USER_ID, "request_id": new_id()}
            body = {**event, **origin, "data": copy.deepcopy(record)}
            threading.Thread(target=_deliver, args=(tenant, webhook, body), daemon=True).start()


def _deliver(tenant, target, body):
    url, status = target["url"], None
    if urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1"):
        try:
            reply = httpx.post(url, json=body, headers=target.get("headers"), trust_env=False, timeout=60)
            status = reply.status_code
        except httpx.TransportError:
            pass
    tenant.deliveries.append((url, body, status))
    return status


@endpoint("POST", ACTIONS + "{context}/", status=201)
def create_action(call, context):
    call.require("title", "url", "context", context=CONTEXTS, type=("POST", "OPEN"))
    if call.body["context"] != context:
        raise Refusal(400, {"context": "Differs from the context in the path."})
    if call.body.get("app_id") and call.tenant.switches.app_id_breaks_registration:
        raise Refusal(500, "Internal server error")
    defaults = {"type": "POST", "headers": {}, "app_id": None, "metadata_view": None, "disabled": False}
    action = {**defaults, **call.body, "status": "HEALTHY", "last_error": None}
    return call.tenant.insert(call.tenant.custom_actions, action)


@endpoint("GET", ACTIONS)
@endpoint("GET", ACTIONS + "{context}/")
def list_actions(call, context=None):
    return {
        "objects": [
            item for item in call.tenant.custom_actions.values() if context in (None, item["context"])
        ]
    }


@endpoint("GET", ACTION)
def get_action(call, context, action_id):
    return find(call.tenant.custom_actions, action_id, "Custom action", context=context)


@endpoint("PUT", ACTION)
@endpoint("PATCH", ACTION)
def change_action(call, context, action_id):
    return call.tenant.change(get_action(call, context, action_id), call.body)


@endpoint("DELETE", ACTION)
def delete_action(call, context, action_id):
    del call.tenant.custom_actions[get_action(call, context, action_id)["id"]]


@endpoint("POST", ACTION + "callback/")
async def trigger_action(call, context, action_id):
    get_action(call, context, action_id)
    selection = call.given("asset_ids", "collection_ids", "metadata_values")
    await asyncio.to_thread(click, call.tenant, action_id, **selection)
    return {"redirect_url": None}


@endpoint("POST", "notifications/v1/webhooks/", "can_write_webhooks", status=201)
def create_webhook(call):
    call.require("url", "event_type", "status", status=("ENABLED", "DISABLED"))
    return call.tenant.insert(call.tenant.webhooks, call.body)


@endpoint("GET", "notifications/v1/webhooks/")
def list_webhooks(call):
    return {"objects": list(call.tenant.webhooks.values())}


@endpoint("GET", WEBHOOK)
def get_webhook(call, webhook_id):
    return find(call.tenant.webhooks, webhook_id, "Webhook")


@endpoint("PUT", WEBHOOK, "can_write_webhooks")
def change_webhook(call, webhook_id):
    call.require("url", "event_type", "status", status=("ENABLED", "DISABLED"))
    return call.tenant.change(get_webhook(call, webhook_id), call.body)


@endpoint("DELETE", WEBHOOK, "can_write_webhooks")
def delete_webhook(call, webhook_id):
    del call.tenant.webhooks[get_webhook(call, webhook_id)["id"]]
