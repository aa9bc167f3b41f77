"""The triggers that Relay drives itself: folders, clocks, queues and its own news."""

import os
import re
from datetime import time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from relay.shared.files.globs import check_globs
from relay.shared.schedule import Schedule, time_zone
from relay.shared.steps.declare import (
    ADVANCED,
    ONE_OR_MORE,
    Duration,
    Outputs,
    PathText,
    Role,
    Settings,
    StepType,
    shown_when,
    widget,
)

# Aspera and aria2 write under the final name, with a file of such an ending beside it until it is whole.
CHECKPOINT_ENDINGS = (".aspx", ".aspera-ckpt", ".aria2")
PARTIAL_DOWNLOADS: tuple[str, ...] = ("*.part", "*.partial", "*.filepart", "*.crdownload", "*.download")
PARTIAL_DOWNLOADS += tuple(f"*{ending}" for ending in CHECKPOINT_ENDINGS)
_OFFICE_FILES = ("~$*", "*.tmp")
_NAS_FOLDERS = ("@eaDir", "@Recycle", "@Recently-Snapshot", "#recycle", "#snapshot", "lost+found")
_WINDOWS_LITTER = ("Thumbs.db", "desktop.ini", "$RECYCLE.BIN", "System Volume Information")


def _time_of_day(text: object) -> object:
    if not isinstance(text, str) or not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9](:00)?", text):
        raise ValueError("should be a time on the 24-hour clock, such as 02:30 or 18:00")
    return text


def _clock_time(text: str) -> time:
    hour, minute = text.split(":")[:2]
    return time(int(hour), int(minute))


def _known_zone(name: str) -> str:
    time_zone(name)
    return name


def _not_too_often(seconds: float) -> float:
    if seconds < 0.01:
        raise ValueError("should be 10ms or longer")
    return seconds


def _exactly_one(settings: Settings, names: tuple[str, ...]) -> None:
    given = [name for name in names if getattr(settings, name) is not None]
    if len(given) != 1:
        found = f", not {' and '.join(given)}" if given else ""
        raise ValueError(f"give exactly one of {', '.join(names[:-1])} or {names[-1]}{found}")


Names = Annotated[list[str], ONE_OR_MORE]
Globs = Annotated[Names, AfterValidator(check_globs)]
TimeOfDay = Annotated[str, BeforeValidator(_time_of_day)]
TimeZone = Annotated[str, AfterValidator(_known_zone), widget("timezone")]
Interval = Annotated[Duration, AfterValidator(_not_too_often)]


class WatchFolder(Settings):
    path: Annotated[PathText, widget("folder")] = Field(description="The folder to watch.")
    patterns: Globs = Field([], description="Globs such as *.mov, in any letter case. None means every file.")
    ignore: Globs = Field(
        [*PARTIAL_DOWNLOADS, *_OFFICE_FILES, *_NAS_FOLDERS, *_WINDOWS_LITTER],
        description="Globs for files and folders to leave alone. A list given here replaces the default.",
        json_schema_extra=ADVANCED,
    )
    recursive: bool = Field(True, description="Looks in subfolders too.")
    mode: Literal["auto", "local", "network"] = Field(
        "auto",
        description="A local disk is followed by events; a network share is only polled. "
        "With auto, a file system that is not known to be local counts as a share.",
    )
    settle: Duration | None = Field(
        None, description="How long a file must stay unchanged: 2s when local, 30s on a network."
    )
    poll: Interval | None = Field(
        None, description="The time between scans. By default, the node's.", json_schema_extra=ADVANCED
    )
    unit: Literal["file", "folder", "sequence"] = Field(
        "file", description="What one job gets: a file, a top-level folder or a run of numbered frames."
    )
    sidecars: Annotated[Names, shown_when("unit", "file")] = Field(
        [], description="Companions that a file waits for, such as {basename}.xml or {name}.md5."
    )
    requires: Annotated[Globs, shown_when("unit", "folder")] = Field(
        [], description="Globs, such as *.mhl, that a folder must have a file for before it starts."
    )
    incomplete_after: Duration = Field(
        3600, description="When a delivery that lacks a part is flagged.", json_schema_extra=ADVANCED
    )
    existing: Literal["start", "ignore"] = Field(
        "start", description="What becomes of files that are there when the workflow is first enabled."
    )
    on_change: Literal["ignore", "start"] = Field(
        "ignore", description="Whether a file edited after its job started is flagged or starts another."
    )

    @field_validator("path")
    @classmethod
    def _names_a_folder(cls, path: str) -> str:
        if not path.strip() or "\0" in path:
            raise ValueError("should name a folder")
        return path

    @field_validator("sidecars")
    @classmethod
    def _are_names_beside_the_file(cls, templates: list[str]) -> list[str]:
        for template in templates:
            fixed = re.sub(r"\{(basename|name)\}", "", template)
            if not fixed or re.search(r"[/*?{}]", fixed) or template.startswith("."):
                raise ValueError(
                    f"'{template}' should be a name in the same folder, such as {{basename}}.xml"
                )
        return templates

    @model_validator(mode="after")
    def _fits_its_unit(self) -> Self:
        if self.sidecars and self.unit != "file":
            raise ValueError("sidecars go with unit: file; a folder takes requires")
        if self.requires and self.unit != "folder":
            raise ValueError("requires goes with unit: folder; a file takes sidecars")
        return self

    @property
    def folder(self) -> str:
        return os.path.abspath(os.path.expanduser(self.path))


class Subfolder(Outputs):
    path: str = Field(description="The subfolder below the watched one; blank at the top.")


class FrameRun(Outputs):
    pattern: str = Field(description="The frames' path, as ffmpeg takes it.", examples=["/in/a.%04d.exr"])
    first: int = Field(description="The first frame's number.", examples=[1001])
    last: int = Field(description="The last frame's number.", examples=[1100])
    missing: list[int] = Field(description="The numbers between them that have no frame; at most 10,000.")
    missing_count: int = Field(description="How many are missing in all.")


class WatchValues(Outputs):
    path: str = Field(
        description="The file, the folder, or a sequence's first frame.", examples=["/in/a.mov"]
    )
    name: str = Field(description="Its name.", examples=["a.mov"])
    basename: str = Field(description="Its name without the extension.", examples=["a"])
    ext: str = Field(description="Its extension, with no dot.", examples=["mov"])
    folder: Subfolder
    files: list[str] = Field(description="Every path of the delivery, sorted.", examples=[["/in/a.mov"]])
    sidecars: dict[str, str] = Field(description="Each companion's path, by its extension.")
    sequence: FrameRun | None = Field(None, description="With unit: sequence, the run of frames.")


TRIGGER_WATCH_FOLDER = StepType(
    "trigger.watch_folder",
    "Watch folder",
    "Starts one job for each file, folder or frame sequence that has finished arriving, and carries it.",
    WatchFolder,
    WatchValues,
    role=Role.TRIGGER,
    group="Triggers",
)


class Weekly(Settings):
    days: Annotated[list[str], ONE_OR_MORE] = Field(description="Such as [mon, thu].")
    time: TimeOfDay = Field(description="Such as 07:30.", validation_alias=AliasChoices("time", "at"))


class Monthly(Settings):
    day: int | Literal["last"] = Field(description="1 to 31, or last. A month without that day is left out.")
    time: TimeOfDay = Field(description="Such as 07:30.", validation_alias=AliasChoices("time", "at"))


class OnSchedule(Settings):
    model_config = ConfigDict(
        json_schema_extra={"x-one-of": [["every", "daily_at", "weekly", "monthly", "cron"]]}
    )

    every: Duration | None = Field(None, description="An interval, such as 15m.")
    daily_at: TimeOfDay | None = Field(None, description="A time of day, such as 02:30.")
    weekly: Weekly | None = Field(None, description="Days of the week and a time.")
    monthly: Monthly | None = Field(None, description="A day of the month and a time.")
    cron: str | None = Field(None, description="Five fields, as in crontab.")
    timezone: TimeZone | None = Field(None, description="An IANA name. By default, the node's zone.")
    overlap: Literal["allow", "skip"] = Field(
        "allow", description="Whether to start while an earlier job of the workflow is unfinished."
    )

    @model_validator(mode="after")
    def _can_arm(self) -> Self:
        _exactly_one(self, ("every", "daily_at", "weekly", "monthly", "cron"))
        self.plan()
        return self

    def plan(self) -> Schedule:
        zone = time_zone(self.timezone)
        if self.every is not None:
            return Schedule.every(timedelta(seconds=self.every), zone)
        if self.daily_at is not None:
            return Schedule.daily(_clock_time(self.daily_at), zone)
        if self.weekly is not None:
            return Schedule.weekly(self.weekly.days, _clock_time(self.weekly.time), zone)
        if self.monthly is not None:
            return Schedule.monthly(self.monthly.day, _clock_time(self.monthly.time), zone)
        return Schedule.cron(self.cron or "", zone)


class ScheduleValues(Outputs):
    scheduled_at: str = Field(
        description="The planned instant, with its local offset.", examples=["2027-01-04T07:30:00+01:00"]
    )


TRIGGER_SCHEDULE = StepType(
    "trigger.schedule",
    "Schedule",
    "Starts a job at set times. Those that pass while Relay is stopped are skipped and counted.",
    OnSchedule,
    ScheduleValues,
    role=Role.TRIGGER,
    group="Triggers",
)


class FromQueue(Settings):
    queue: Annotated[str, widget("sqs_queue")] = Field(description="The URL of a verified SQS connection.")

    @field_validator("queue")
    @classmethod
    def _is_a_standard_queue(cls, url: str) -> str:
        if url.rstrip("/").endswith(".fifo"):
            raise ValueError("FIFO queues are not supported; use a standard queue")
        return url


class QueueMessage(Outputs):
    payload: Any = Field(description="The message's JSON. Iconik's auth_token is masked.")
    headers: dict[str, str] = Field(description="Its attributes, less secret ones.")
    job_type: str = Field(description="The job_type attribute, or the connection's name for the action id.")
    message_id: str = Field(description="SQS's id for it.")
    sent_at: str = Field(description="When SQS took it, in UTC.")
    receive_count: int = Field(description="How often SQS has handed it out.", examples=[1])
    name: str = Field(description="The queue's name.")


class QueueValues(Outputs):
    queue: QueueMessage
    payload: Any = Field(None, description="The same as queue.payload.")


TRIGGER_SQS = StepType(
    "trigger.sqs",
    "SQS queue",
    "Starts one job for each message in an Amazon SQS queue, such as Iconik's clicks.",
    FromQueue,
    QueueValues,
    role=Role.TRIGGER,
    group="Triggers",
)


class Overdue(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["within", "daily_at"]]})

    workflow: Annotated[str, widget("workflow")] = Field(description="The workflow that should have run.")
    within: Interval | None = Field(None, description="The longest time between its successful jobs.")
    daily_at: TimeOfDay | None = Field(None, description="The time by which it must succeed each day.")
    timezone: TimeZone | None = Field(None, description="For daily_at. By default, the node's zone.")

    @model_validator(mode="after")
    def _has_one_deadline(self) -> Self:
        _exactly_one(self, ("within", "daily_at"))
        return self

    def daily_deadline(self) -> Schedule | None:
        return Schedule.daily(_clock_time(self.daily_at), time_zone(self.timezone)) if self.daily_at else None


class OverdueValues(Outputs):
    workflow: str = Field(description="The workflow that is late.")
    due_at: str = Field(description="When it should have succeeded by, in UTC.")
    last_success_at: str | None = Field(description="When it last did, in UTC; null if it never has.")
    message: str = Field(description="All that, in a sentence.")


TRIGGER_OVERDUE = StepType(
    "trigger.overdue",
    "Overdue",
    "Starts a job when another workflow has not succeeded in time; once for each lapse.",
    Overdue,
    OverdueValues,
    role=Role.TRIGGER,
    group="Triggers",
)

NewsKind = Literal["job_failed", "attention", "trigger_down", "trigger_up", "storage_down", "storage_up"]


class OnEvent(Settings):
    events: Annotated[list[NewsKind], ONE_OR_MORE] = Field(
        [], description="The kinds of news to start on. None means all."
    )
    workflows: Annotated[list[str], ONE_OR_MORE] = Field(
        [], description="Leaves out the news of other workflows than these. None means all."
    )
    group_for: Duration = Field(
        5, description="How long to collect news, from the first piece, before starting one job for it all."
    )


class PieceOfNews(Outputs):
    kind: str = Field(description="What happened.", examples=["job_failed"])
    message: str = Field(description="The same, in a sentence.")
    workflow: str = Field(description="The workflow concerned, if any.")
    job_id: str = Field(description="The job concerned, if any.")
    at: str = Field(description="When, in UTC.")


class EventValues(Outputs):
    message: str = Field(description="A line for each piece of news, up to ten, ready to send.")
    count: int = Field(description="How many pieces there are.", examples=[1])
    events: list[PieceOfNews] = Field(description="The first hundred, oldest first.")


TRIGGER_EVENT = StepType(
    "trigger.event",
    "Relay event",
    "Starts a job on Relay's own news: failed jobs, things that need attention, triggers and storages.",
    OnEvent,
    EventValues,
    role=Role.TRIGGER,
    group="Triggers",
)
