"""What a declaration says about a value, at any depth, read from its JSON Schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from relay.shared.expressions import Key

Schema = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    schemas: tuple[Schema, ...] = ({},)
    """The value fits one of these."""
    definitions: Schema | None = None

    @cached_property
    def _choices(self) -> list[Schema]:
        return [choice for schema in self.schemas for choice in self._unfold(schema)]

    def _unfold(self, schema: Schema) -> Iterator[Schema]:
        """A union's members, each with what the union says of them all."""
        shared = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf")}
        if "$ref" in schema:
            members = [(self.definitions or {})[schema["$ref"].rpartition("/")[2]]]
        else:
            members = schema.get("anyOf") or schema.get("oneOf") or []
        if not members:
            yield schema
        for member in members:
            yield from self._unfold(member | shared)

    @cached_property
    def types(self) -> frozenset[str]:
        """JSON Schema's names, or `any`."""
        named = (choice.get("type", "any") for choice in self._choices)
        return frozenset(name for each in named for name in ([each] if isinstance(each, str) else each))

    @cached_property
    def names(self) -> list[str]:
        """The keys that are declared."""
        return list(dict.fromkeys(name for choice in self._choices for name in choice.get("properties", ())))

    @property
    def words(self) -> list[Any]:
        """The values that are listed, if it takes only some."""
        listed = (
            choice.get("enum") or [choice[key] for key in ("const",) if key in choice]
            for choice in self._choices
        )
        return [word for words in listed for word in words]

    def mark(self, keyword: str) -> Any:
        return next((choice[keyword] for choice in self._choices if keyword in choice), None)

    @property
    def takes_only_text(self) -> bool:
        """Of the values that are not lists or objects."""
        return self.types - {"null", "array", "object"} == {"string"}

    def child(self, key: Key) -> "Shape | None":
        """None if no value of this shape can have that key."""
        known = key if isinstance(key, str) and key in self.names else type(key)
        if known not in self._children:
            found = tuple(schema for choice in self._choices for schema in _below(choice, key))
            self._children[known] = Shape(found, self.definitions) if found else None
        return self._children[known]

    @cached_property
    def _children(self) -> dict[object, "Shape | None"]:
        return {}

    def at(self, path: Sequence[Key]) -> "Shape | None":
        shape: Shape | None = self
        for key in path:
            shape = shape and shape.child(key)
        return shape

    def describe(self) -> str:
        words = {"string": "text", "array": "list"}
        return " or ".join(sorted(words.get(name, name) for name in self.types - {"null"})) or "null"


ANYTHING = Shape()


def _below(choice: Schema, key: Key) -> Iterator[Schema]:
    kinds = choice.get("type", "any")
    if "any" in kinds:
        yield {}
    if "object" in kinds:
        declared = choice.get("properties")
        others = choice.get("additionalProperties", declared is None)
        if declared and key in declared:
            yield declared[key]
        elif patterned := choice.get("patternProperties"):
            yield from patterned.values()
        elif others is not False:
            yield {} if others is True else others
    if isinstance(key, int) and "array" in kinds:
        yield choice.get("items", {})


_SHAPES: dict[type[BaseModel], Shape] = {}


def shape_of(model: type[BaseModel]) -> Shape:
    if model not in _SHAPES:
        schema = model.model_json_schema()
        _SHAPES[model] = Shape((schema,), schema.get("$defs"))
    return _SHAPES[model]


def object_of(**members: Schema) -> Shape:
    return Shape(({"type": "object", "properties": members},))
