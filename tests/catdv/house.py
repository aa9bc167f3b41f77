"""A facility: a simulated CatDV, and a node with a credential for it."""

from itertools import count, pairwise

from tests.harness import eventually, workflow
from tests.simulators.catdv.seed import HARBOUR, STATE

_numbers = count()


def action(name, *, next=None, **settings):
    return {"type": f"catdv.{name}", "with": settings} | ({"next": next} if next else {})


def read(clip_id=HARBOUR, **more):
    return action("get_clip", clip_id=clip_id, **more)


def update(clip_id=HARBOUR, value="Approved", **more):
    return action("update_clip", clip_id=clip_id, fields={STATE: value}, **more)


def in_turn(**steps):
    for slug, following in pairwise(steps):
        steps[slug] = {"next": following} | steps[slug]
    return steps


def fault_of(step):
    """The step's error kind, then `error.catdv.kind` and `error.catdv.outcome`."""
    assert step.error, step
    return step.error.kind, step.error.details["catdv"]["kind"], step.error.details["catdv"]["outcome"]


class House:
    def __init__(self, relay, catdv):
        self.relay, self.catdv = relay, catdv
        self.credential = f"house{next(_numbers)}"

    async def connect(self, **changes):
        await self.relay.credential(self.credential, "catdv", **self.catdv.credential(**changes))
        return self

    async def apply(self, steps, **more):
        return await self.relay.apply(workflow(steps, connections={"catdv": self.credential}, **more))

    async def start(self, steps, payload=None, file=None, **more):
        return await self.relay.start((await self.apply(steps, **more)).id, payload, file)

    async def run(self, steps, payload=None, file=None, **more):
        return await self.relay.finished(await self.start(steps, payload, file, **more))

    async def do(self, step, payload=None, file=None):
        """The history of a job's one step."""
        return (await self.run({"only": step}, payload, file)).step["only"]

    async def seats(self):
        """The state of each seat that Relay counts."""
        uses = (await self.relay.call("ListSeats")).credentials
        return [seat.state for use in uses if use.credential == self.credential for seat in use.seats]

    async def all_signed_out(self, seconds=60):
        async def none_held():
            return not await self.seats() and not self.catdv.seats_in_use

        await eventually(none_held, seconds, what=lambda: self.traffic()[-20:])

    def traffic(self):
        return [
            f"{each.method} {each.path.split('/api/')[-1].partition('/')[2]}" for each in self.catdv.requests
        ]

    def count(self, request):
        return self.traffic().count(request)


def leaks(catdv, *texts):
    everything = "".join(texts)
    return [private for private in catdv.private_texts() if private in everything]


def text_in(files):
    # Closing SQLite's shared memory file would drop this process's locks on it.
    readable = (file for file in files if file.is_file() and not file.name.endswith("-shm"))
    return "".join(file.read_bytes().decode("latin-1") for file in readable)
