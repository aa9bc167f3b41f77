"""A record's value that holds a secret rests encrypted, beside the form in which it is shown.

Keeping that form is what hides a password in a record long after the credential has changed.
"""

from typing import Any

from relay.shared import jsontext
from relay.shared.encryption import Keyring
from relay.shared.hiding import hider

_SEALED = "relay:sealed"


def sealed(keys: Keyring, value: Any) -> Any:
    """The value as it is stored."""
    hidden = hider.hide(value)
    if hidden == value and not is_sealed(value):
        return value
    return {_SEALED: keys.seal(jsontext.dumps(value)), "shown": hidden}


def opened(keys: Keyring, stored: Any) -> Any:
    return jsontext.loads(keys.open(stored[_SEALED])) if is_sealed(stored) else stored


def shown(stored: Any) -> Any:
    return hider.hide(stored["shown"] if is_sealed(stored) else stored)


def is_sealed(stored: Any) -> bool:
    return isinstance(stored, dict) and _SEALED in stored
