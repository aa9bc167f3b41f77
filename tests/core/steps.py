"""Short ways to write steps."""

import json


def log(message="hello", **more):
    return {"type": "log", "with": {"message": message}, **more}


def set_vars(next=None, **values):
    return {"type": "vars.set", "with": {"values": values}, "next": next}


def failing(**more):
    """Fails with the kind missing_value."""
    return log("${trigger.payload.absent}", **more)


def end(**settings):
    return {"type": "flow.end", "with": settings}


def for_each(items, steps, next=None, **settings):
    nested = {"steps": steps, "first": first_of(steps)}
    return {"type": "flow.for_each", "with": {"items": items, **settings}, "next": next, **nested}


def first_of(steps):
    return next(iter(steps))


def slugs(job):
    return [step.slug for step in job.steps]


def wait(duration, **more):
    return {"type": "flow.wait", "with": {"for": duration}, **more}


def approval(**more):
    return {"type": "flow.approval", "with": {"question": "Go on?"}, **more}


def until_exists(path, **more):
    """A command that keeps its job running until the test makes this file."""
    settings = {"script": 'until [ -e "$GATE" ]; do sleep 0.02; done', "env": {"GATE": str(path)}}
    return {"type": "shell.run", "with": settings | {"repeatable": True}, **more}


def record(name, next=None, collection="stock", **settings):
    return {"type": f"record.{name}", "with": {"collection": collection, **settings}, "next": next}


def transaction(*operations, next=None):
    listed = [{"collection": "stock"} | each for each in operations]
    return {"type": "record.transaction", "with": {"operations": listed}, "next": next}


async def stock(relay, **records):
    """Declares the collection that `record` and `transaction` use."""
    fields = {
        "code": {"type": "text", "unique": True},
        "state": "text",
        "count": "integer",
        "due": "datetime",
    }
    await relay.apply({"format": 1, "collection": "stock", "fields": fields})
    for id, values in records.items():
        await relay.call(
            "SaveRecord", collection="stock", record={"id": id, "values_json": json.dumps(values)}
        )


async def in_stock(relay):
    listed = await relay.call("ListRecords", collection="stock", page_size=1000)
    return {each.id: json.loads(each.values_json) for each in listed.records}
