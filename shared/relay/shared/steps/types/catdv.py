from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from relay.shared.expressions import Mode
from relay.shared.steps.declare import (
    ADVANCED,
    Duration,
    Effect,
    LongText,
    Outputs,
    RetryWindow,
    Role,
    S,
    Settings,
    StepType,
    widget,
)

MOST_CLIPS = 10_000
_LARGEST_ID = 2**63 - 1


def _action(name: str, title: str, description: str, settings: type[S], **more: Any) -> StepType[S]:
    return StepType(
        name, title, description, settings, group="CatDV", remote=True, system="catdv", follow_up=True, **more
    )


def clip_number(value: object) -> int:
    if isinstance(value, str) and value.isascii() and value.strip().isdigit():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value <= _LARGEST_ID:
        raise ValueError("should be a positive whole number")
    return value


def _spelled(value: object) -> object:
    """CatDV keeps numbers and checkboxes as text."""
    if isinstance(value, list):
        return [_spelled(each) for each in value]
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) else value


def _field_value(value: object) -> object:
    value = _spelled(value)
    if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
        raise ValueError('should be text, a number, true or false, or a list of those; "" means empty')
    return value


Text = Annotated[str, BeforeValidator(_spelled)]
ClipId = Annotated[
    int,
    BeforeValidator(clip_number),
    WithJsonSchema({"type": ["integer", "string"], "x-widget": "text"}),
    Field(title="Clip ID", description="The clip's number in CatDV."),
]
FieldValue = Annotated[
    str | list[str],
    BeforeValidator(_field_value),
    WithJsonSchema({"type": ["string", "number", "boolean", "array"]}),
]
FieldValues = Annotated[dict[str, FieldValue], Mode.JSON, widget("catdv_fields")]
Catalog = Annotated[int | str, widget("text")]


class CatdvSettings(Settings):
    retry_window: RetryWindow = 120


class PublishedMarker(Outputs):
    name: str = Field(description="Its label.", examples=["Gull"])
    category: str = Field(description="Decides its colour in CatDV.", examples=["Event"])
    description: str = Field(description="Its longer text.")
    at: float = Field(description="Seconds into the clip.", examples=[2.0])
    duration: float | None = Field(description="Seconds, or null for a point.")


class BuiltInFields(Outputs):
    id: int = Field(description="The clip's number.", examples=[4102])
    name: str = Field(description="The clip's name.", examples=["Harbour dawn"])
    type: str = Field(description="clip, subclip, metaclip, seq and so on.", examples=["clip"])
    status: str = Field(description="CatDV's Status field.", examples=["Review"])
    notes: str = Field(description="CatDV's Notes field.")
    big_notes: str = Field(description="CatDV's Big Notes field.")
    bin: str = Field(description="The bin within its catalog.", examples=["Day 1"])
    tape: str = Field(description="The tape or reel.")
    reference: str = Field(description="The clip reference.")
    format: str = Field(description="CatDV's summary of the format.")
    rating: int = Field(description="Stars.")
    marked: bool = Field(description="Whether it is ticked.")
    catalog_id: int | None = Field(description="Its catalog's number.", examples=[17])
    catalog_name: str = Field(description="Its catalog's name.", examples=["Promos"])
    fps: float | None = Field(description="Frames a second.", examples=[25.0])
    start: float = Field(description="Its first timecode, in seconds.", examples=[3600.0])
    start_timecode: str = Field(description="Its first timecode, as CatDV shows it.", examples=["1:00:00:00"])
    duration: float | None = Field(description="In seconds.", examples=[30.0])
    path: str | None = Field(
        description="Its media file as CatDV recorded it, or null.", examples=["/Volumes/Media/harbour.mov"]
    )
    size: int | None = Field(description="Its media file's bytes.", examples=[52428800])
    media_fields: dict[str, Any] = Field(description="The user-defined fields of its media, by identifier.")
    recorded_at: str | None = Field(description="In UTC.", examples=["2027-01-05T09:30:00.000Z"])
    modified_at: str | None = Field(description="In UTC.", examples=["2027-01-05T09:30:00.000Z"])
    markers: list[PublishedMarker] = Field(description="Each {name, category, description, at, duration}.")


class ClipValues(Outputs):
    clip: BuiltInFields = Field(title="Built-in fields", description="CatDV's own fields.")
    fields: dict[str, Any] = Field(
        title="User-defined fields", description="By identifier. CatDV leaves out those that are empty."
    )


class GetClip(CatdvSettings):
    clip_id: ClipId


CATDV_GET_CLIP = _action(
    "catdv.get_clip", "Get Clip", "Reads a clip's fields.", GetClip, outputs=ClipValues, effect=Effect.READ
)


class UpdateClip(CatdvSettings):
    clip_id: ClipId
    fields: FieldValues = Field({}, description='User-defined fields to write, by identifier. "" clears one.')
    status: str | None = Field(None, description="A new status.")
    name: str | None = Field(None, description="A new name.")
    notes: LongText | None = Field(None, description="New notes, in place of the old.")

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.fields and self.status is None and self.name is None and self.notes is None:
            raise ValueError("pick at least one of `fields`, or give `status`, `name` or `notes`")
        return self


class Updated(Outputs):
    clip_id: int = Field(description="The clip that was written.", examples=[4102])


CATDV_UPDATE_CLIP = _action(
    "catdv.update_clip",
    "Update Clip",
    "Writes the picked fields of a clip, and leaves all others alone.",
    UpdateClip,
    outputs=Updated,
)

Operator = Literal["is", "is_not", "contains", "starts_with", "ends_with", "is_blank", "is_not_blank"]


class Term(Settings):
    field: str = Field(
        description="A user-defined field's identifier, or name, status, notes, bin, tape, type or path."
    )
    operator: Operator = Field("is", description="How to compare.")
    value: Annotated[FieldValue, widget("text")] = Field("", description="With a list, any one of them.")

    @model_validator(mode="after")
    def _has_a_value(self) -> Self:
        values = self.value if isinstance(self.value, list) else [self.value]
        # CatDV would take "contains nothing" to mean every clip.
        if not self.operator.endswith("_blank") and not (values and all(values)):
            raise ValueError("give a `value` that is not empty, or use the operator is_blank")
        return self


def _written_query(query: str) -> str:
    if "${" in query:
        raise ValueError("is sent as written; put values from the job under `where`, which escapes them")
    if query.strip() and "(" not in query:
        raise ValueError(
            "takes CatDV's query language, such as ((clip.rating)ge(4)); to look for plain words, "
            "write `where: [{field: name, operator: contains, value: …}]`"
        )
    return query


class Search(Settings):
    catalog: Catalog | None = Field(None, description="A catalog's name or number. Default: all of them.")
    where: list[Term] = Field([], description="Conditions on fields, each {field, operator, value}.")
    match: Literal["all", "any"] = Field("all", description="How many of the conditions must hold.")
    query: Annotated[str, Mode.RAW, AfterValidator(_written_query)] | None = Field(
        None,
        description="A further condition in CatDV's query language, such as ((clip.rating)ge(4)).",
        json_schema_extra=ADVANCED,
    )

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if self.catalog == "" or not (self.catalog is not None or self.where or self.query):
            raise ValueError("say what to look for, with `catalog`, `where` or `query`")
        return self


class FindClips(CatdvSettings, Search):
    limit: int | None = Field(
        None,
        ge=1,
        le=MOST_CLIPS,
        description="Cuts the list. Default: all, and more than 10,000 is an error.",
    )


class Found(Outputs):
    clips: list[ClipValues] = Field(description="Each {clip, fields}, as Get Clip publishes them.")
    ids: list[int] = Field(description="Their numbers.", examples=[[4102]])
    count: int = Field(description="How many were published.", examples=[1])
    truncated: bool = Field(description="Whether `limit` cut the list.")


CATDV_FIND_CLIPS = _action(
    "catdv.find_clips",
    "Find Clips",
    "Searches for clips. Finding none is a success.",
    FindClips,
    outputs=Found,
    effect=Effect.READ,
)


class CreateClip(CatdvSettings):
    catalog: Catalog = Field(description="The name or number of the catalog to add it to.")
    path: str | None = Field(
        None, description="The media file, as CatDV's users reach it. Default: the carried file."
    )
    name: str | None = Field(None, description="Default: the file's name.")
    fields: FieldValues = Field({}, description="User-defined fields, by identifier.")
    status: str | None = Field(None, description="CatDV's Status field.")
    notes: LongText | None = Field(None, description="CatDV's Notes field.")
    bin: str | None = Field(None, description="The bin within the catalog.")
    duration: Duration = Field(0, description="How long it runs. CatDV does not open the file to find out.")
    fps: float = Field(25, gt=0, le=1000, description="Frames a second.")
    start: Duration = Field(0, description="Its first timecode as a duration: 1h is 01:00:00:00.")
    size: int | None = Field(None, ge=0, description="In bytes. Default: the carried file's, if it is that.")


class Created(Outputs):
    clip_id: int = Field(description="The new clip's number.", examples=[4102])


CATDV_CREATE_CLIP = _action(
    "catdv.create_clip",
    "Create Clip",
    "Registers a file as a new clip.",
    CreateClip,
    outputs=Created,
    names_item="path",
)


class Marker(Settings):
    name: Text = Field(description="Its label.")
    at: Duration = Field(description="How far into the clip, whatever timecode the clip starts at.")
    duration: Duration | None = Field(None, description="Default: a point.")
    category: Text = Field("Event", description="Decides its colour in CatDV.")
    description: Text = Field("", description="Its longer text.")


class AddMarkers(CatdvSettings):
    clip_id: ClipId
    markers: list[Marker] = Field(description="Each {name, at}, with duration, category or description.")


class MarkersAdded(Outputs):
    clip_id: int = Field(description="The clip.", examples=[4102])
    added: int = Field(description="How many were new. One that it had already is skipped.", examples=[1])


CATDV_ADD_MARKERS = _action(
    "catdv.add_markers",
    "Add Markers",
    "Adds markers to a clip, and keeps those that it has.",
    AddMarkers,
    outputs=MarkersAdded,
)


def _at_least_a_second(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("should be at least 1s")
    return seconds


class CatdvQuery(Search):
    every: Annotated[Duration, AfterValidator(_at_least_a_second)] = Field(
        60, description="How often to search. Each search takes a seat for a moment."
    )
    existing: Literal["start", "ignore"] = Field(
        "start", description="Whether the clips that the very first search finds start jobs."
    )


TRIGGER_CATDV_QUERY = StepType(
    "trigger.catdv_query",
    "CatDV search",
    "Fires each time a clip enters the result of a search.",
    CatdvQuery,
    ClipValues,
    role=Role.TRIGGER,
    group="Triggers",
    system="catdv",
)
