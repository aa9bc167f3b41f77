"""Keeps the secrets that arrive with an event out of what Relay stores."""

import re
from typing import Any

from relay.shared.hiding import HIDDEN

_SECRET_NAME = re.compile(
    r"token$|authorization|cookie|api[-_]?key|secret|signature|hmac|password", re.IGNORECASE
)
_CREDENTIAL_FORMATS = (
    r"(?i:\b(bearer|basic|digest|negotiate) +\S{8})",
    r"\beyJ[\w-]{5,}\.[\w-]{5}",  # A JSON Web Token.
    r"\b(AKIA|ASIA)[A-Z0-9]{16}",  # An AWS access key.
    r"\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_(live|test)_|whsec_|AIza|relay_)[\w-]{10}",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY",
    r"://[^/\s:@]{0,256}:[^/\s@]{1,256}@",  # A password in an address.
)
_CREDENTIAL = re.compile("|".join(_CREDENTIAL_FORMATS))


def can_carry_a_secret(name: str, value: str) -> bool:
    """For a header or a message's attribute."""
    return bool(_SECRET_NAME.search(name) or _CREDENTIAL.search(value))


def without_auth_token(click: Any) -> Any:
    """Iconik sends a live token of the person who clicked."""
    if isinstance(click, list):
        return [without_auth_token(each) for each in click]
    if isinstance(click, dict):
        return {
            name: HIDDEN if name == "auth_token" and value else without_auth_token(value)
            for name, value in click.items()
        }
    return click
