from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from relay.shared.files.globs import check_globs
from relay.shared.steps.declare import (
    ADVANCED,
    Carry,
    Duration,
    Effect,
    JsonValue,
    LongText,
    Outputs,
    PathText,
    Removed,
    Settings,
    StepType,
)

Algorithm = Literal["xxh64", "xxh128", "md5", "sha256"]
IfExists = Literal["fail", "skip", "rename", "overwrite"]
_SAMPLE_PATH = "/media/archive/A001C001.mov"
_SAMPLE_CHECKSUM = "9b1f0c6a52d7e384"


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding; try utf-8, utf-16, cp1252 or mac-roman") from None
    return name


def _one_character(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError("a delimiter is one character, such as ; or the word tab")
    return delimiter


Source = Annotated[PathText | None, Field(description="By default, the carried file.")]
RemovedSource = Annotated[Source, Removed()]
WhenTaken = Annotated[
    IfExists,
    Field(description="What to do when the name holds other content. The same content is a success."),
]
AllowEmpty = Annotated[
    bool, Field(description="Takes an empty source rather than fail.", json_schema_extra=ADVANCED)
]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
GlobList = Annotated[list[str], AfterValidator(check_globs)]
Delimiter = Annotated[str, AfterValidator(_one_character)]


class Written(Outputs):
    path: str = Field(description="Where it is now.", examples=[_SAMPLE_PATH])
    size: int = Field(description="In bytes.", examples=[1_048_576])
    skipped: bool = Field(description="`if_exists: skip` left other content in its place.")


class Transfer(Settings):
    source: Source = None
    to: PathText | list[PathText] = Field(
        description="The new path. With a trailing /, the folder to put it in. A list makes several copies."
    )
    if_exists: WhenTaken = "fail"
    checksum: Algorithm = Field("xxh64", description="The kind of checksum.")
    verify: bool = Field(True, description="Reads each copy back from its disk. A move always does.")
    with_sidecars: bool | list[str] = Field(
        False, description="Brings companions along: those of the same name, or a list like {basename}.xml."
    )
    mhl: bool = Field(False, title="ASC MHL", description="Writes an ASC MHL hash list with each copy.")
    allow_empty: AllowEmpty = False

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.to:
            raise ValueError("to names no destination")
        if self.mhl and self.checksum == "sha256":
            raise ValueError("ASC MHL has no sha256; set checksum to xxh64, xxh128 or md5")
        return self


class Move(Transfer):
    source: RemovedSource = None


class Transferred(Written):
    checksum: str = Field(
        description="In hexadecimal. A folder's covers its files' names and content. Blank if skipped.",
        examples=[_SAMPLE_CHECKSUM],
    )
    algorithm: str = Field(description="The kind of checksum.", examples=["xxh64"])
    paths: list[str] = Field(description="Every copy, in the order of `to`.", examples=[[_SAMPLE_PATH]])
    count: int = Field(description="How many files each copy has.", examples=[1])
    sidecars: list[str] = Field(description="The first copy's companions.")
    hash_lists: list[str] = Field(description="With `mhl`, the hash list of each copy.")


FILE_COPY = StepType(
    "file.copy",
    "Copy",
    "Copies a file or folder, verifies the copy and carries it onward.",
    Transfer,
    Transferred,
    group="Files",
    uses_item=True,
    destinations=("to",),
)
FILE_MOVE = StepType(
    "file.move",
    "Move",
    "Moves a file or folder. The source goes only when every copy has been verified.",
    Move,
    Transferred,
    group="Files",
    uses_item=True,
    destinations=("to",),
)


class Delete(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["proof", "without_proof"]]})

    source: RemovedSource = None
    proof: PathText | list[PathText] | dict[str, Any] | None = Field(
        None, description="The path of a copy, several such paths, or an upload's outputs: ${steps.upload}."
    )
    without_proof: bool = Field(False, description="Deletes it although no copy is known.")
    allow_empty: AllowEmpty = False

    @model_validator(mode="after")
    def _proof_or_none(self) -> Self:
        if self.without_proof == (self.proof is not None) or self.proof in ("", [], {}):
            raise ValueError(
                "give either proof (a copy's path or an upload's outputs) or without_proof: true"
            )
        return self


class Deleted(Outputs):
    path: str = Field(description="What was deleted.", examples=["/media/in/A001C001.mov"])
    size: int = Field(description="The bytes freed.", examples=[1_048_576])
    count: int = Field(description="How many files.", examples=[1])


FILE_DELETE = StepType(
    "file.delete",
    "Delete",
    "Deletes a file or folder, once a copy is shown to have the same content.",
    Delete,
    Deleted,
    group="Files",
    uses_item=True,
)


class ListFiles(Settings):
    source: Source = None
    patterns: GlobList = Field([], description="Globs in any letter case, such as *.mov. Empty takes all.")
    ignore: GlobList = Field(
        [], description="Globs of files and folders to leave out. A folder that holds one is not listed."
    )
    recursive: bool = Field(False, description="Looks in subfolders too.")
    kind: Literal["files", "folders"] = Field("files", description="What to list.")
    older_than: Duration | None = Field(
        None, description="Only those not modified for this long. A folder is as young as anything in it."
    )
    hidden: bool = Field(False, description="Includes names that start with a dot.")


class ListedFile(Outputs):
    path: str = Field(description="The whole path.", examples=[_SAMPLE_PATH])
    relative_path: str = Field(description="The path below the listed folder.", examples=["A001C001.mov"])
    name: str = Field(description="The name.", examples=["A001C001.mov"])
    basename: str = Field(description="The name less its extension.", examples=["A001C001"])
    ext: str = Field(description="The extension, with its dot.", examples=[".mov"])
    size: int = Field(description="In bytes; 0 for a folder.")
    modified_at: str = Field(
        description="When it was last modified, in UTC. With `older_than`, a folder's contents count too."
    )


class Listing(Outputs):
    files: list[ListedFile] = Field(description="Sorted by path. A loop over them carries each as `item`.")
    paths: list[str] = Field(description="Their paths alone.")
    count: int = Field(description="How many.")
    size: int = Field(description="Their bytes together.")


FILE_LIST = StepType(
    "file.list",
    "List files",
    "Lists what a folder holds.",
    ListFiles,
    Listing,
    group="Files",
    # An entry takes over 200 bytes, and there may be 100,000.
    most_output_bytes=64 << 20,
    effect=Effect.READ,
    uses_item=True,
)


class TakeChecksum(Settings):
    source: Source = None
    checksum: Algorithm = Field("xxh64", description="The kind of checksum.")
    expected: str | None = Field(
        None, description="Any other checksum is `verification_failed`. A line from md5sum will do."
    )
    allow_empty: AllowEmpty = False


class Checksummed(Outputs):
    path: str = Field(description="What was read.", examples=[_SAMPLE_PATH])
    size: int = Field(description="In bytes.")
    checksum: str = Field(description="In hexadecimal.", examples=[_SAMPLE_CHECKSUM])
    algorithm: str = Field(description="The kind of checksum.", examples=["xxh64"])


FILE_CHECKSUM = StepType(
    "file.checksum",
    "Checksum",
    "Works out the checksum of a file or folder.",
    TakeChecksum,
    Checksummed,
    group="Files",
    effect=Effect.READ,
    uses_item=True,
)

DataFormat = Literal["json", "yaml", "xml", "csv"]


class WriteFile(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["text", "data"]]})

    to: PathText = Field(description="The file to write.")
    text: LongText | None = Field(None, description="Text, written as it is.")
    data: JsonValue = Field(None, description="Structure to write as JSON, YAML, XML or CSV.")
    format: DataFormat | None = Field(None, description="For `data`. By default, the extension decides.")
    if_exists: WhenTaken = "fail"
    carry: Carry = True
    encoding: Encoding = Field(
        "utf-8", description="utf-8-sig adds the mark that Excel looks for.", json_schema_extra=ADVANCED
    )
    delimiter: Delimiter | None = Field(
        None, description="For CSV. A comma, or a tab in a .tsv file.", json_schema_extra=ADVANCED
    )

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if (self.text is None) == (self.data is None):
            raise ValueError("give either text or data")
        return self


FILE_WRITE = StepType(
    "file.write",
    "Write a file",
    "Writes text, or data as JSON, YAML, XML or CSV, and carries the file onward.",
    WriteFile,
    Written,
    group="Files",
    destinations=("to",),
    by_product=True,
)


class ReadData(Settings):
    source: Source = None
    format: DataFormat | None = Field(None, description="By default, the extension decides.")
    encoding: Encoding | None = Field(None, description="For a file that is not Unicode, such as cp1252.")
    delimiter: Delimiter | None = Field(None, description="For CSV. By default, the header row shows it.")
    header: bool = Field(
        True, description="For CSV: the first row names the columns. If not, rows are lists."
    )
    skip_rows: int = Field(0, ge=0, description="For CSV: how many lines stand above the table.")
    trim: bool = Field(
        True, description="For CSV and XML: drops spaces around values.", json_schema_extra=ADVANCED
    )
    lists: list[str] = Field([], description="For XML: elements that are a list even when there is only one.")
    allow_empty: AllowEmpty = False


class Data(Outputs):
    data: Any = Field(description="The content. CSV gives a list of rows; CSV and XML values are text.")


DATA_READ = StepType(
    "data.read",
    "Read data",
    "Reads a JSON, YAML, XML or CSV file.",
    ReadData,
    Data,
    group="Files",
    effect=Effect.READ,
    uses_item=True,
)


class CreateHashList(Settings):
    source: Source = None
    checksum: Literal["xxh64", "xxh128", "md5"] = Field("xxh64", description="The kind of checksum.")
    allow_empty: AllowEmpty = False


class VerifyHashList(Settings):
    source: Source = None
    allow_new: bool = Field(False, description="Files that no hash list names do not fail the step.")
    fail: bool = Field(
        True, description="A difference is `verification_failed`. If false, see `verified` instead."
    )


class FolderState(Outputs):
    path: str = Field(description="The folder.", examples=["/media/archive/A001"])
    hash_list: str = Field(
        description="Its newest hash list.",
        examples=["/media/archive/A001/ascmhl/0001_A001_2027-01-05_093000Z.mhl"],
    )
    count: int = Field(description="How many files it holds.", examples=[1])
    verified: bool = Field(description="The folder agrees with its history.", examples=[True])
    missing: list[str] = Field(description="Listed files that are gone, as paths below the folder.")
    changed: list[str] = Field(description="Listed files whose content differs.")
    new: list[str] = Field(description="Files that no earlier hash list names.")


MHL_CREATE = StepType(
    "mhl.create",
    "Create a hash list",
    "Adds a generation to a folder's ASC MHL history, after checking the folder against the earlier ones.",
    CreateHashList,
    FolderState,
    group="Files",
    uses_item=True,
)
MHL_VERIFY = StepType(
    "mhl.verify",
    "Verify a hash list",
    "Checks a folder against its ASC MHL history. A failure has the lists under `error.mhl`.",
    VerifyHashList,
    FolderState,
    group="Files",
    effect=Effect.READ,
    uses_item=True,
)
