"""The workflows that the sequences run, and the choice of a sequence's next step."""

from collections import Counter
from dataclasses import dataclass, field

from tests.files.bench import action
from tests.files.sequences.world import NAMES, Place

SOURCE, TO, OTHER = (f"/${{trigger.payload.{name}}}" for name in ("source", "to", "other"))
IF_EXISTS, SCRATCH = "${trigger.payload.if_exists}", "${job.scratch}/"


def _transfer(step_type, source=SOURCE, to=TO):
    return action(
        step_type, source=source, to=to, if_exists=IF_EXISTS, with_sidecars="${trigger.payload.both}"
    )


WORKFLOWS = {
    "copy": [_transfer("file.copy")],
    "move": [_transfer("file.move")],
    "move-to-two": [_transfer("file.move", to=[TO, OTHER])],
    "delete": [action("file.delete", source=SOURCE, proof=TO)],
    "delete-without-proof": [action("file.delete", source=SOURCE, without_proof=True)],
    "copy-and-delete": [_transfer("file.copy"), action("file.delete", source=SOURCE, proof="${steps.s0}")],
    "move-by-way-of-scratch": [
        action("file.move", source=SOURCE, to=SCRATCH),
        _transfer("file.move", source="${item.path}"),
    ],
    "delete-by-scratch": [
        action("file.copy", source=SOURCE, to=SCRATCH),
        action("file.delete", source=SOURCE, proof="${steps.s0}"),
    ],
}
_WEIGHTS = (2, 8, 2, 4, 1, 2, 1, 0.5)


@dataclass
class Step:
    workflow: str
    payload: dict
    source: Place
    targets: list[Place]
    # The contents that it was told to destroy, should it come to that.
    doomed: set = field(default_factory=set)
    _sources: dict = field(default_factory=dict)
    _sidecars: dict = field(default_factory=dict)

    def note_doomed(self, world):
        """Call again after each change by someone else."""
        # Those seen earlier may be aside by now, or in the scratch folder.
        sources = self._sources = self._sources | world.under(self.source)
        if self.workflow == "delete-without-proof":
            self.doomed |= set(sources.values())
        elif self.payload["if_exists"] == "overwrite" and not self.workflow.startswith("delete"):
            for target in self.targets:
                self.doomed |= self._replaced_at(world, target, sources)

    def _replaced_at(self, world, target, sources):
        """Only a file that is spelt as the step spells it. Never the source, nor a content that it holds."""
        if world.really_at(target) == world.really_at(self.source):
            return set()
        held, name = world.under(target.parent), target.below.name
        places = {target.below.relative_to(target.below.parent) / below for below in sources}
        stem, brought = self.source.below.stem, set(sources.values())
        if self.payload["both"] and self.source.below.suffix:
            siblings = world.under(self.source.parent).items()
            beside = {each: content for each, content in siblings if str(each.with_suffix("")) == stem}
            beside = self._sidecars = self._sidecars | beside
            brought |= set(beside.values())
            places |= {each.with_name(name).with_suffix(each.suffix) for each in beside}
        return {content for below, content in held.items() if below in places} - brought


def next_step(world):
    random, files = world.random, world.files()
    (workflow,) = random.choices(list(WORKFLOWS), _WEIGHTS)
    copies = Counter(files.values())
    provable = [place for place, content in files.items() if copies[content] > 1 and workflow == "delete"]
    source = random.choice(provable or list(files) or [world.any_folder() / "a.mov"])
    twins = [place for place, content in files.items() if content == files.get(source) and place != source]
    if whole_folder := random.random() < 0.3:
        source, twins = source.parent, [place.parent for place in twins]

    def a_target():
        chance = random.random()
        if chance < 0.2:
            return _under_another_name(random, source)
        if twins and chance < (0.9 if workflow == "delete" else 0.5):
            return random.choice(twins)
        if whole_folder:
            return world.any_folder()
        return world.any_folder() / random.choice([source.below.name, *NAMES])

    targets = [a_target() for _ in range(2 if workflow == "move-to-two" else 1)]
    paths = {"source": source, "to": targets[0], "other": targets[-1]}
    payload = {name: world.seen_as(place).lstrip("/") for name, place in paths.items()}
    payload["if_exists"] = random.choice(["fail", "skip", "rename", "overwrite", "overwrite"])
    payload["both"] = random.random() < 0.3
    step = Step(workflow, payload, source, targets)
    step.note_doomed(world)
    return step


def _under_another_name(random, place):
    """Which, by the choice of mount and the kind of disk, may or may not be the same place."""
    below = place.below
    spellings = [
        below,
        below.with_name(below.name.swapcase()),
        type(below)(str(below.parent).swapcase(), below.name),
    ]
    return Place(place.disk, random.choice(spellings))
