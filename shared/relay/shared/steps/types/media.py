import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from relay.shared.durations import parse_duration
from relay.shared.steps.declare import ADVANCED, Carry, Effect, Outputs, PathText, Settings, StepType
from relay.shared.steps.types.files import Source, WhenTaken, Written

TIMECODE = re.compile(r"[0-9]{2}:[0-5][0-9]:[0-5][0-9][:;][0-9]{2,3}")
CLOCK_TIME = re.compile(r"([0-9]{1,3}:)?[0-5]?[0-9]:[0-5][0-9](\.[0-9]{1,6})?")
PERCENTAGE = re.compile(r"(100(\.0+)?|[0-9]{1,2}(\.[0-9]{1,6})?) ?%")


def _timecode(text: str) -> str:
    if not TIMECODE.fullmatch(text):
        raise ValueError("a timecode reads 10:00:00:00, or 10:00:00;00 for drop-frame")
    return text


def _frame_rate(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,2}(\.[0-9]{1,6})?|[1-9][0-9]{0,5}/[1-9][0-9]{0,3}", text):
        raise ValueError("a frame rate reads 25, 23.976 or 30000/1001")
    return text


def _moment(text: str) -> str:
    if not any(shape.fullmatch(text) for shape in (PERCENTAGE, TIMECODE, CLOCK_TIME)):
        try:
            parse_duration(text)
        except ValueError:
            raise ValueError("give a time (12.5, 2m, 1:30), a timecode, or a percentage up to 100%") from None
    return text


AllowDamage = Annotated[
    bool,
    Field(
        description="Uses what can be read of a damaged source, and logs a warning.",
        json_schema_extra=ADVANCED,
    ),
]


class MediaSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: Source = None


class AudioTrack(Outputs):
    codec: str = Field(description="As ffmpeg names it.", examples=["pcm_s24le"])
    channels: int = Field(description="How many.", examples=[2])
    layout: str = Field(description="Such as mono, stereo or 5.1.", examples=["stereo"])
    sample_rate: int = Field(description="In Hz.", examples=[48_000])
    language: str = Field(description="Its tag, or blank.")


class Probed(Outputs):
    container: str = Field(description="Such as mov, mp4, mxf or wav.", examples=["mov"])
    duration: float = Field(description="In seconds; 0 for a still.", examples=[30.0])
    size: int = Field(description="In bytes.", examples=[1_048_576])
    video_codec: str = Field(description="Blank without a picture.", examples=["prores"])
    width: int = Field(description="In pixels.", examples=[1920])
    height: int = Field(description="In pixels.", examples=[1080])
    interlaced: bool = Field(description="The picture is marked as fields.")
    frame_rate: str = Field(description="Exact, such as 25 or 30000/1001.", examples=["25"])
    fps: float = Field(description="The same as a number, to three decimals.", examples=[25.0])
    frames: int = Field(description="How many.", examples=[750])
    timecode: str = Field(description="Of the first frame, or blank.", examples=["10:00:00:00"])
    start: float = Field(description="That timecode in seconds, or 0.", examples=[36_000.0])
    drop_frame: bool = Field(description="The timecode is drop-frame, and has a ; before its frames.")
    audio_codec: str = Field(description="The first track's; blank without sound.", examples=["pcm_s24le"])
    audio_channels: int = Field(description="Over all tracks.", examples=[2])
    audio_layout: str = Field(description="Every track's, as in stereo+mono+mono.", examples=["stereo"])
    audio: list[AudioTrack] = Field(description="The audio tracks.")
    raw: dict[str, Any] = Field(description="All that ffprobe said: `format` and `streams`.")


MEDIA_PROBE = StepType(
    "media.probe",
    "Probe",
    "Reads a media file's format, timing and tracks.",
    MediaSettings,
    Probed,
    group="Media",
    effect=Effect.READ,
    uses_item=True,
)

Channel = Annotated[int, Field(ge=0)]
Preset = Literal["h264_proxy", "prores_422", "dnxhr", "wav"]


class Transcode(MediaSettings):
    to: PathText = Field(description="The new file. With a trailing /, the folder to put it in.")
    preset: Preset | None = Field(None, description="A ready-made format.")
    args: list[str] = Field([], description="ffmpeg output options, alone or on top of the preset.")
    inputs: list[PathText] = Field([], description="More inputs after the source: sound, captions, frames.")
    height: int | None = Field(
        None, ge=16, le=16_384, description="Scales the picture down to this. h264_proxy's default is 720."
    )
    burn_timecode: bool = Field(False, description="Draws the running timecode on the picture.")
    audio_map: list[Channel | Annotated[list[Channel], Field(min_length=1, max_length=64)]] | None = Field(
        None,
        description="New tracks by source channel: [[1, 2], 3] is a stereo and a mono one. 0 is silence.",
    )
    frame_rate: Annotated[str, AfterValidator(_frame_rate)] | None = Field(
        None, description="The rate of an image sequence. With it, one frame stands for its whole run."
    )
    timecode: Annotated[str, AfterValidator(_timecode)] | None = Field(
        None, description="The start timecode. By default, the source's."
    )
    if_exists: WhenTaken = "fail"
    carry: Carry = True
    input_args: list[str] = Field(
        [], description="ffmpeg options for the first input, such as -ss.", json_schema_extra=ADVANCED
    )
    check_duration: bool = Field(
        True, description="Fails a result that is not as long as its source.", json_schema_extra=ADVANCED
    )
    allow_damage: AllowDamage = False

    @model_validator(mode="after")
    def _has_a_format(self) -> Self:
        if not self.preset and not self.args:
            raise ValueError("give a preset or args")
        return self


class Transcoded(Written):
    duration: float = Field(description="In seconds.", examples=[30.0])
    timecode: str = Field(description="Of the first frame, or blank.", examples=["10:00:00:00"])


MEDIA_TRANSCODE = StepType(
    "media.transcode",
    "Transcode",
    "Makes a new media file with ffmpeg, keeping timecode and audio tracks, and carries it onward.",
    Transcode,
    Transcoded,
    group="Media",
    encodes=True,
    uses_item=True,
    destinations=("to",),
)


class Loudness(MediaSettings):
    target: float = Field(-23, ge=-70, le=-5, description="The programme loudness wanted, in LUFS.")
    tolerance: float = Field(0.5, ge=0.1, description="How far from the target still complies, in LU.")
    max_true_peak: float = Field(-1, ge=-20, le=0, description="The highest peak allowed, in dBTP.")
    tracks: list[Annotated[int, Field(ge=1)]] | None = Field(
        None,
        min_length=1,
        description="The audio tracks that make up the programme. By default, those that the layout shows.",
    )
    to: PathText | None = Field(
        None, description="Where to write a corrected file. Without it, only measures."
    )
    if_exists: WhenTaken = "fail"
    carry: Carry = True
    allow_damage: AllowDamage = False


class Measured(Outputs):
    integrated: float = Field(description="Programme loudness in LUFS; -70 is silence.", examples=[-23.0])
    true_peak: float = Field(description="In dBTP; -144 is silence.", examples=[-3.0])
    range: float = Field(description="Loudness range, in LU.", examples=[6.0])
    compliant: bool = Field(description="Within the tolerance and under the peak.", examples=[True])
    gain: float = Field(description="The correction in dB. The figures above are the corrected file's.")
    path: str = Field(description="The file that was measured.", examples=["/media/out/spot.mov"])
    size: int = Field(description="In bytes.", examples=[1_048_576])


MEDIA_LOUDNESS = StepType(
    "media.loudness",
    "Loudness",
    "Measures loudness to EBU R 128. With `to`, writes a file corrected to the target and carries it onward.",
    Loudness,
    Measured,
    group="Media",
    encodes=True,
    effect=lambda settings: Effect.READ if settings.to is None else Effect.WRITE,
    uses_item=True,
    destinations=("to",),
)


class Thumbnail(MediaSettings):
    to: PathText = Field(
        description="A .jpg, .png, .tif or .webp file. With a trailing /, the folder for a JPEG."
    )
    at: Annotated[str | float, AfterValidator(lambda at: _moment(str(at)))] = Field(
        "10%", description="A percentage, a time (12.5, 2m, 1:30) or one of the source's timecodes."
    )
    width: int | None = Field(None, ge=1, le=16_384, description="The most pixels across. The shape is kept.")
    height: int | None = Field(None, ge=1, le=16_384, description="The most pixels down.")
    if_exists: WhenTaken = "fail"
    carry: Carry = True
    allow_damage: AllowDamage = False


class Still(Written):
    width: int = Field(description="In pixels.", examples=[1920])
    height: int = Field(description="In pixels.", examples=[1080])


MEDIA_THUMBNAIL = StepType(
    "media.thumbnail",
    "Thumbnail",
    "Saves one frame as a picture and carries it onward.",
    Thumbnail,
    Still,
    group="Media",
    encodes=True,
    by_product=True,
    uses_item=True,
    destinations=("to",),
)
