"""Large collections and folders of workflows, for the tests of growth and its benchmark."""

import hashlib
import json

from relay.executor.records.statements import upsert_many
from relay.executor.tables import record_values, records
from relay.shared import jsontext
from tests.harness import workflow

FIELDS = {"order": {"type": "text", "unique": True}, "copies": "integer", "state": "text", "desk": "text"}


def orders(name="orders", **changed):
    """The collection's file. A field that is given as None is left out."""
    fields = {field: each for field, each in (FIELDS | changed).items() if each}
    return {"format": 1, "collection": name, "fields": fields}


def order(number, count):
    """The older half is done and the rest is new. Only the newest record is on the desk of the older half."""
    is_old = number < count // 2
    desk = "east" if is_old or number == count - 1 else "west"
    return {"order": f"o{number}", "copies": number, "state": "done" if is_old else "new", "desk": desk}


def fill(tx, count, name="orders"):
    """Writes the rows that `record.create` writes, only sooner. The ids are r0, r1 and so on."""
    for start in range(0, count, 5000):
        some = {number: order(number, count) for number in range(start, min(start + 5000, count))}
        rows = [
            {
                "collection": name,
                "id": f"r{number}",
                "data": jsontext.dumps(values),
                "created": f"{number:022}",
            }
            for number, values in some.items()
        ]
        entries = [
            {"collection": name, "record_id": f"r{number}", "field": field, "digest": plain_digest(value)}
            for number, values in some.items()
            for field, value in values.items()
        ]
        upsert_many(tx, records, rows, "data")
        upsert_many(tx, record_values, entries, "digest")


def plain_digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def facility(count):
    """Workflows in tens: a block, a child, and eight with a webhook that use both."""
    say = {"say": {"type": "log", "with": {"message": "hello"}}}
    for number in range(count):
        block, child = f"block-{number // 10}", f"child-{number // 10}"
        if number % 10 == 0:
            yield workflow(say, block, {"type": "trigger.block"})
        elif number % 10 == 1:
            yield workflow(say, child, {"type": "trigger.start"})
        else:
            steps = {
                "call": {"type": "flow.block", "with": {"block": block}, "next": "hand_on"},
                "hand_on": {"type": "workflow.start", "with": {"workflow": child}},
            }
            yield workflow(steps, f"hook-{number}", {"type": "trigger.webhook", "with": {"auth": "none"}})
