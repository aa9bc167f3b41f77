"""The program that runs a script.python step. It imports nothing of Relay's.

It reads {code, context} from standard input, and writes main's result to the descriptor that it is given.
"""

import datetime
import decimal
import json
import linecache
import os
import sys
import traceback
import types
from collections.abc import Mapping

_NAME = "<script>"


def _plain(value: object) -> object:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike | decimal.Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def run() -> None:
    sys.set_int_max_str_digits(0)
    result_descriptor = int(sys.argv.pop())
    os.set_inheritable(result_descriptor, False)
    request = json.load(sys.stdin)
    code = request["code"]
    # So that a traceback quotes the script's lines.
    linecache.cache[_NAME] = (len(code), None, code.splitlines(keepends=True), _NAME)
    script = sys.modules["script"] = types.ModuleType("script")
    try:
        exec(compile(code, _NAME, "exec"), vars(script))
        if not callable(main := getattr(script, "main", None)):
            sys.exit("The code must define main(context).")
        result = main(request["context"])
    except Exception as error:
        own_frames = error.__traceback__.tb_next if error.__traceback__ else None
        traceback.print_exception(type(error), error, own_frames)
        sys.exit(1)
    if not isinstance(result, Mapping | None):
        sys.exit(f"main(context) must return a mapping or nothing, not {type(result).__name__}.")
    try:
        text = json.dumps(result or {}, allow_nan=False, default=_plain, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        sys.exit(f"What main(context) returned is not JSON: {error}.")
    with open(result_descriptor, "w") as output:
        output.write(text)


if __name__ == "__main__":
    run()
