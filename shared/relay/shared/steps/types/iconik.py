from functools import partial
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field

from relay.shared.steps.declare import (
    ADVANCED,
    Carry,
    Duration,
    Effect,
    LongText,
    Outputs,
    PathText,
    RetryWindow,
    Settings,
    StepType,
    widget,
)
from relay.shared.steps.types.delivery import Downloaded
from relay.shared.steps.types.files import WhenTaken

SAMPLE_ID = "00000000-0000-1000-8000-000000000000"
MAX_LIMIT = 10_000
_step = partial(StepType, group="Iconik", remote=True, system="iconik")


def _uuid(text: str) -> str:
    """Ids go into request paths, so nothing else may pass for one."""
    try:
        return str(UUID(text.strip()))
    except ValueError:
        raise ValueError("should be an Iconik id, which is a UUID") from None


def _field_values(fields: dict[str, Any]) -> dict[str, Any]:
    for name, value in fields.items():
        if any(isinstance(each, dict | list) for each in (value if isinstance(value, list) else [value])):
            raise ValueError(f"{name} should be text, a number, a boolean or a list of those")
    return fields


Id = Annotated[str, AfterValidator(_uuid)]
Ids = Annotated[list[Id], BeforeValidator(lambda ids: [] if ids is None else ids)]
AssetId = Annotated[Id, Field(description="The asset's id.")]
ViewId = Annotated[Id, widget("iconik_view"), Field(title="View", description="The metadata view's id.")]
FieldValues = Annotated[dict[str, Any], AfterValidator(_field_values)]
Limit = Annotated[
    int | None,
    Field(ge=1, le=MAX_LIMIT, description="Cuts the list. Default: all, and more than 10,000 is an error."),
]
ExternalId = Annotated[str | None, Field(description="Your own id for it, which Iconik can search by.")]


class IconikSettings(Settings):
    retry_window: RetryWindow = 120


class Asset(Outputs):
    id: str = Field(description="The asset's id.", examples=[SAMPLE_ID])
    title: str = Field(description="Its title.", examples=["Sample asset"])
    type: str = Field(description="ASSET, SEQUENCE, PLACEHOLDER and so on.", examples=["ASSET"])
    status: str = Field(description="ACTIVE for one that is in use.", examples=["ACTIVE"])
    is_online: bool = Field(description="Whether Iconik has its original file.")
    archive_status: str = Field(description="NOT_ARCHIVED, ARCHIVED and so on.", examples=["NOT_ARCHIVED"])
    external_id: str = Field(description="Its id in another system, or empty.")
    category: str = Field(description="Its category, or empty.")
    created_by_user: str = Field(description="The id of the user who made it.")
    date_created: str = Field(description="When it was made.")
    date_modified: str = Field(description="When it last changed.")


class Collection(Outputs):
    id: str = Field(description="The collection's id.", examples=[SAMPLE_ID])
    title: str = Field(description="Its title.")


class Assets(Outputs):
    assets: list[Asset] = Field(description="The assets, each once.")
    asset_ids: list[str] = Field(description="Their ids.")
    count: int = Field(description="How many there are in the list.")
    truncated: bool = Field(description="Whether `limit` cut the list.")


class GetAsset(IconikSettings):
    asset_id: AssetId
    view_id: Annotated[Id | None, widget("iconik_view")] = Field(
        None, title="View", description="A metadata view whose fields to read as well."
    )


class Metadata(Outputs):
    fields: dict[str, Any] = Field(
        description="Each field of the view, by name. One that takes several values is a list. "
        "One without a value is empty."
    )


class AssetRead(Metadata):
    asset: Asset
    collection_ids: list[str] = Field(description="The collections that hold it directly.")


GET_ASSET = _step(
    "iconik.get_asset", "Get asset", "Reads one asset.", GetAsset, AssetRead, effect=Effect.READ
)


class GetMetadata(IconikSettings):
    asset_id: AssetId
    view_id: ViewId


GET_METADATA = _step(
    "iconik.get_metadata",
    "Get metadata",
    "Reads an asset's values in one metadata view.",
    GetMetadata,
    Metadata,
    effect=Effect.READ,
)


class UpdateMetadata(GetMetadata):
    fields: Annotated[FieldValues, widget("iconik_fields")] = Field(
        min_length=1, description="Values by field name. A list gives several; null or empty text clears."
    )
    mode: Literal["replace", "append"] = Field("replace", description="What becomes of the present values.")


class MetadataUpdated(Outputs):
    asset_id: str = Field(description="The asset's id.", examples=[SAMPLE_ID])
    updated: list[str] = Field(description="The names of the fields that were written.")


UPDATE_METADATA = _step(
    "iconik.update_metadata",
    "Update metadata",
    "Writes the picked fields, and leaves the others as they are.",
    UpdateMetadata,
    MetadataUpdated,
)


class Search(IconikSettings):
    query: str = Field("", description="Words, as in Iconik's search box.")
    fields: FieldValues = Field(
        {}, description="Metadata that must match, by field name. A list means any of its values."
    )
    collection_id: Id | None = Field(None, description="Looks only in this collection, at any depth.")
    external_id: str | None = Field(None, description="Finds the assets with this external id.")
    filter: dict[str, Any] | None = Field(
        None, description="A further filter in Iconik's own form.", json_schema_extra=ADVANCED
    )
    limit: Limit = None


SEARCH = _step("iconik.search", "Search", "Finds assets, oldest first.", Search, Assets, effect=Effect.READ)


class ListCollection(IconikSettings):
    collection_id: Id = Field(description="The collection's id.")
    recursive: bool = Field(False, description="Includes the collections inside it, at any depth.")
    limit: Limit = None


class Contents(Assets):
    collections: list[Collection] = Field(description="The collections inside it.")


LIST_COLLECTION = _step(
    "iconik.list_collection",
    "List collection",
    "Lists the assets and collections in a collection.",
    ListCollection,
    Contents,
    effect=Effect.READ,
)


class ExpandSelection(IconikSettings):
    selection: Annotated[dict[str, Any], widget("json")] | None = Field(
        None, description="A click, such as ${trigger.iconik.payload} or ${trigger.queue.payload}."
    )
    asset_ids: Ids = Field([], description="Assets, beside those of the click.")
    collection_ids: Ids = Field([], description="Collections, beside those of the click.")
    limit: Limit = None


EXPAND_SELECTION = _step(
    "iconik.expand_selection",
    "Expand selection",
    "Lists a click's assets, looking inside its collections at any depth.",
    ExpandSelection,
    Assets,
    effect=Effect.READ,
)


class CreateAsset(IconikSettings):
    title: str = Field(description="The asset's title.")
    collection_id: Id | None = Field(None, description="A collection to put it in.")
    external_id: ExternalId = None
    category: str | None = Field(None, description="Its category.", json_schema_extra=ADVANCED)
    type: Literal["ASSET", "PLACEHOLDER", "SEQUENCE", "NLE_PROJECT", "CUSTOM"] = Field(
        "ASSET", description="Its type.", json_schema_extra=ADVANCED
    )


class AssetCreated(Outputs):
    asset_id: str = Field(description="The new asset's id.", examples=[SAMPLE_ID])


CREATE_ASSET = _step(
    "iconik.create_asset", "Create asset", "Makes an asset that has no file yet.", CreateAsset, AssetCreated
)


class CreateCollection(IconikSettings):
    title: str = Field(description="The collection's title.")
    parent_id: Id | None = Field(None, description="The collection to put it in.")
    external_id: ExternalId = None


class CollectionCreated(Outputs):
    collection_id: str = Field(description="The new collection's id.", examples=[SAMPLE_ID])


CREATE_COLLECTION = _step(
    "iconik.create_collection",
    "Create collection",
    "Makes a collection.",
    CreateCollection,
    CollectionCreated,
)


class AddToCollection(IconikSettings):
    asset_id: AssetId
    collection_id: Id = Field(description="The collection's id.")


class Added(Outputs):
    added: bool = Field(description="False if it was in the collection already.", examples=[True])


ADD_TO_COLLECTION = _step(
    "iconik.add_to_collection", "Add to collection", "Puts an asset in a collection.", AddToCollection, Added
)


class AddComment(IconikSettings):
    asset_id: AssetId
    text: LongText = Field(description="The comment.")
    start: Duration | None = Field(None, description="Where it applies. Default: the whole asset.")
    end: Duration | None = Field(None, description="Where that ends. Default: at `start`.")


class Commented(Outputs):
    comment_id: str = Field(description="The comment's id.", examples=[SAMPLE_ID])


ADD_COMMENT = _step("iconik.add_comment", "Add comment", "Comments on an asset.", AddComment, Commented)


class Upload(IconikSettings):
    source: PathText | None = Field(None, description="The file. Default: the carried one.")
    asset_id: Id | None = Field(None, description="The asset that gets the file. Default: a new one.")
    title: str | None = Field(None, description="A new asset's title. Default: the file's name.")
    collection_id: Id | None = Field(None, description="A collection to put the asset in.")
    external_id: ExternalId = None
    storage_id: Id | None = Field(
        None, description="Default: Iconik's storage for files.", json_schema_extra=ADVANCED
    )
    transcode: bool = Field(True, description="Asks Iconik for proxies and keyframes.")
    allow_empty: bool = Field(False, description="Takes an empty file.", json_schema_extra=ADVANCED)


class Uploaded(Outputs):
    asset_id: str = Field(description="The asset's id.", examples=[SAMPLE_ID])
    file_id: str = Field(description="The file's id in Iconik.", examples=[SAMPLE_ID])
    location: str = Field(description="Where it is now.", examples=[f"iconik://{SAMPLE_ID}/clip.mov"])
    size: int = Field(description="Its size in bytes.")
    checksum: str = Field(description="The checksum of what was sent.", examples=["ef46db3751d8e999"])
    algorithm: str = Field(description="The kind of checksum.", examples=["xxh64"])
    verified: bool = Field(description="Whether the storage was seen to hold the same.", examples=[True])


UPLOAD = _step(
    "iconik.upload",
    "Upload file",
    "Sends a file to Iconik's cloud storage, as the original of a new or existing asset.",
    Upload,
    Uploaded,
    uses_item=True,
)


class Download(IconikSettings):
    asset_id: AssetId
    to: PathText = Field(description="Where to put it. A trailing / means into this folder.")
    format: str = Field("ORIGINAL", description="The format whose file to fetch.", json_schema_extra=ADVANCED)
    if_exists: WhenTaken = "fail"
    carry: Carry = True


DOWNLOAD = _step(
    "iconik.download",
    "Download file",
    "Fetches an asset's file, and carries it onward.",
    Download,
    Downloaded,
    destinations=("to",),
)


class ReportJob(IconikSettings):
    title: str | None = Field(None, description="What Iconik's job list shows. Default: the workflow's id.")
    asset_id: Id | None = Field(None, description="The asset that the job is about.")


class JobReported(Outputs):
    job_id: str = Field(description="The job's id in Iconik.", examples=[SAMPLE_ID])


REPORT_JOB = _step(
    "iconik.report_job",
    "Report to Iconik",
    "From here on, Iconik's job list follows this job to its ending.",
    ReportJob,
    JobReported,
    follow_up=True,
    follow_progress=True,
)
