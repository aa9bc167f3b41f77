"""A process's configuration, from its options and the RELAY_* variables."""

import re
from typing import Any

from pydantic import ValidationError

from relay.shared.config import Config
from relay.shared.errors import Invalid


def read_config(**options: Any) -> Config:
    try:
        config = Config(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"RELAY_{str(first['loc'][0]).upper()} cannot be used: {first['msg']}.") from None
    for name in ("http", "grpc", "hooks", "metrics"):
        address = getattr(config, name)
        found = re.fullmatch(r"[^/\s]+:(\d{1,5})", address)
        if address and not (found and int(found[1]) < 2**16):
            raise Invalid(f"The {name} address '{address}' should be HOST:PORT, such as 127.0.0.1:8787.")
    return config
