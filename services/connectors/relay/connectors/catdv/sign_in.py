"""The requests that take and free a seat, and what each answer to them means."""

from enum import Enum, StrEnum, auto

from relay.connectors.catdv.client import SESSION_COOKIE, Client, Reply
from relay.connectors.failures import Health, MaybeApplied, NotApplied, Refused, SendFailed, seconds_to_wait
from relay.shared.errors import ErrorKind

SIGN_IN_SECONDS = 30.0
SHORT_SECONDS = 10.0
_PASSING = (408, 429, 500, 502, 503, 504)


class Outcome(StrEnum):
    """What `error.catdv.outcome` says."""

    NO_SEAT = "catdv_no_seat"
    REFUSED = "catdv_sign_in_refused"
    UNREACHABLE = "catdv_unreachable"
    TEMPORARY = "catdv_sign_in_temporary"
    UNCONFIRMED = "catdv_sign_in_unconfirmed"
    ADDRESS_UNUSABLE = "catdv_address_unusable"
    CREDENTIAL_UNAVAILABLE = "catdv_credential_unavailable"
    CREDENTIAL_WRONG_KIND = "catdv_credential_wrong_kind"


_MESSAGES = {
    Outcome.NO_SEAT: "CatDV has no free licence seat for credential '{}'.",
    Outcome.REFUSED: (
        "CatDV refused the name or password in credential '{}'. Correct it under Credentials, and verify it."
    ),
    Outcome.UNREACHABLE: "The CatDV server of credential '{}' cannot be reached.",
    Outcome.TEMPORARY: "CatDV broke off the sign-in of credential '{}'. It may be restarting.",
    Outcome.UNCONFIRMED: (
        "CatDV did not confirm the sign-in of credential '{}'. It may have taken a seat, "
        "so Relay signs out of it and does not send another."
    ),
    Outcome.ADDRESS_UNUSABLE: (
        "The address in credential '{}' does not answer as CatDV does. Correct it under Credentials."
    ),
}


def failure(
    outcome: Outcome,
    credential_id: str,
    cause: str = "",
    reply: Reply | None = None,
    health: Health | None = None,
) -> SendFailed:
    if outcome in (Outcome.UNREACHABLE, Outcome.TEMPORARY):
        health = health or Health.FAILING
    sort = NotApplied if outcome in (Outcome.NO_SEAT, Outcome.UNREACHABLE, Outcome.TEMPORARY) else Refused
    return sort(
        ErrorKind.SESSION,
        f"{_MESSAGES[outcome].format(credential_id)} {cause}".strip(),
        {"catdv": {"outcome": outcome.value}},
        retry_after=seconds_to_wait(reply.headers.get("retry-after")) if reply else None,
        counted=outcome is not Outcome.NO_SEAT,
        health=health,
    )


class InDoubt(Exception):
    """The password was sent, and a seat may or may not have been taken."""

    def __init__(self, http_status: int | None, *, may_be_queued: bool = False) -> None:
        self.http_status = http_status
        # Relay stopped waiting, so the server may yet get round to it.
        self.may_be_queued = may_be_queued

    @property
    def if_no_seat_was_taken(self) -> Outcome:
        return Outcome.TEMPORARY if self.http_status in _PASSING else Outcome.ADDRESS_UNUSABLE


class Standing(Enum):
    SIGNED_IN = auto()
    # The server knows the session, and it holds no seat.
    ANONYMOUS = auto()
    # The server does not know the session. It may have restarted, or signed in under a new id.
    GONE = auto()
    UNKNOWN = auto()


async def greet(client: Client, credential_id: str, *, answered_before: bool) -> None:
    """Makes sure that this is CatDV before it is sent a password, and gets a cookie to sign out with."""
    try:
        reply = await client.send("GET", "/session/key", timeout=SIGN_IN_SECONDS)
    except NotApplied as fault:
        raise failure(Outcome.UNREACHABLE, credential_id, health=fault.health) from None
    except Refused as refusal:
        raise failure(Outcome.ADDRESS_UNUSABLE, credential_id, refusal.message) from None
    except SendFailed as fault:
        raise failure(Outcome.TEMPORARY, credential_id, health=fault.health) from None
    if reply.word == "AUTH" or (reply.word == "OK" and isinstance(reply.data, dict) and "key" in reply.data):
        return
    if _has_no_seat(reply):
        raise failure(Outcome.NO_SEAT, credential_id)
    starting_up = answered_before and (reply.http_status == 404 or reply.word == "ERROR")
    outcome = Outcome.TEMPORARY if starting_up or reply.http_status in _PASSING else Outcome.ADDRESS_UNUSABLE
    raise failure(outcome, credential_id, reply=reply)


async def sign_in(client: Client, credential_id: str, password: str) -> None:
    """Raises InDoubt, or else SendFailed if no seat was taken."""
    body = {"username": client.account.username, "password": password}
    try:
        reply = await client.send("POST", "/session", body=body, timeout=SIGN_IN_SECONDS)
    except NotApplied as fault:
        raise failure(Outcome.TEMPORARY, credential_id, health=fault.health) from None
    except SendFailed as lost:
        queued = isinstance(lost, MaybeApplied) and lost.kind is ErrorKind.TIMEOUT
        raise InDoubt(None, may_be_queued=queued) from None
    if reply.word == "OK":
        if isinstance(reply.data, dict) and reply.data.get("jsessionid"):
            client.cookies.setdefault(SESSION_COOKIE, str(reply.data["jsessionid"]))
        return
    if _has_no_seat(reply):
        raise failure(Outcome.NO_SEAT, credential_id)
    if reply.word or reply.http_status in (401, 403):
        raise failure(Outcome.REFUSED, credential_id)
    if reply.http_status in (404, 429, 503):
        raise failure(Outcome.TEMPORARY, credential_id, reply=reply)
    raise InDoubt(reply.http_status)


async def probe(client: Client) -> str | None:
    """The envelope's word on a harmless read that needs a seat."""
    try:
        return (await client.send("GET", "/catalogs", timeout=SHORT_SECONDS)).word
    except SendFailed:
        return None


async def standing(client: Client) -> Standing:
    # A copy, because a server that has forgotten a session hands out a new cookie.
    asking = Client(client.network, client.account, dict(client.cookies))
    word = await probe(asking)
    if word not in ("AUTH", "BUSY"):
        return Standing.SIGNED_IN if word == "OK" else Standing.UNKNOWN
    try:
        await asking.send("GET", "/session/key", timeout=SHORT_SECONDS)
    except SendFailed:
        return Standing.UNKNOWN
    held = client.cookies.get(SESSION_COOKIE)
    return Standing.ANONYMOUS if held and asking.cookies[SESSION_COOKIE] == held else Standing.GONE


async def sign_out(client: Client) -> bool | None:
    """Whether the session is now without a seat, or None if the server could not be reached."""
    try:
        reply = await client.send("DELETE", "/session", timeout=SHORT_SECONDS)
    except (NotApplied, Refused):
        return None
    except SendFailed:
        pass
    else:
        if reply.word in ("OK", "AUTH") or (reply.word is None and 200 <= reply.http_status < 300):
            return True
    return await probe(client) == "AUTH"


def _has_no_seat(reply: Reply) -> bool:
    return reply.word == "BUSY" or "session limit" in reply.text
