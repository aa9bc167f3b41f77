"""Bringing linear and logarithmic pictures to what a screen expects."""

from collections.abc import Sequence
from typing import NamedTuple

from relay.executor.media.options import Option, filters_in
from relay.executor.media.probing import Media
from relay.shared.files.sources import open_source

# From a stored value between 0 and 1 to linear light, in ffmpeg's expressions.
_STORED = "val/maxval"
_CINEON_BLACK = 10 ** ((95 - 685) / 300)
_TO_LIGHT = {
    "linear": _STORED,
    "log100": f"pow(10,2*({_STORED}-1))*gt(val,0)",
    "log316": f"pow(10,2.5*({_STORED}-1))*gt(val,0)",
    "Cineon log": f"(pow(10,(1023*{_STORED}-685)/300)-{_CINEON_BLACK})/{1 - _CINEON_BLACK}",
}
# sRGB's curve, so that a render looks the same from EXR as from PNG.
_TO_SCREEN = "if(lt(ld(0),0.0031308),12.92*ld(0),1.055*pow(ld(0),1/2.4)-0.055)"
# A DPX header's code for its transfer characteristic: printing density, and logarithmic.
_DPX_TRANSFER_AT, _DPX_LOG = 801, (b"\x01", b"\x03")
_COLOUR_FILTERS = {
    *("lut", "lut1d", "lut3d", "lutrgb", "lutyuv", "haldclut", "curves", "eq", "geq", "colorlevels"),
    *("colorspace", "tonemap", "tonemap_opencl", "tonemap_vaapi", "libplacebo", "ocio"),
}
_OWN_TRANSFER = {"apply_trc", "gamma", "filter_script", "filter_complex_script"}


class Conversion(NamedTuple):
    # What the source's values are, for the step's log.
    transfer: str
    input_options: list[str]
    filters: list[str]


def conversion(media: Media, own: Sequence[Option] = ()) -> Conversion | None:
    """None for a picture that is made for a screen, or whose colour the author's `own` options look after."""
    transfer = _transfer(media)
    if transfer not in _TO_LIGHT or _sets_colour(own, transfer):
        return None
    tag = "setparams=color_trc=bt709"
    if media.video["codec_name"] == "exr":
        # The decoder still has the values as floats, and also serves an author's own filter graph.
        return Conversion(transfer, ["-apply_trc", "iec61966_2_1"], [tag])
    curve = f"'st(0,clip({_TO_LIGHT[transfer]},0,1));maxval*{_TO_SCREEN}'"
    return Conversion(transfer, [], ["format=rgba64le", f"lutrgb=r={curve}:g={curve}:b={curve}", tag])


def _transfer(media: Media) -> str:
    if (codec := media.video.get("codec_name")) == "exr":
        return "linear"
    if codec != "dpx":
        return str(media.video.get("color_transfer", ""))
    if media.container != "image":
        return ""
    # "Linear" in a DPX is not believed: ffmpeg, for one, writes it on ordinary video.
    with open_source(next(iter(media.files))) as file:
        file.seek(_DPX_TRANSFER_AT)
        return "Cineon log" if file.read(1) in _DPX_LOG else ""


def _sets_colour(own: Sequence[Option], transfer: str) -> bool:
    if any(each.name in _OWN_TRANSFER or (each.name, each.value) == ("color_trc", transfer) for each in own):
        return True
    keys = {"zscale": {"t", "transfer"}, "setparams": {"color_trc"}, "scale": {"out_transfer"}}
    return any(
        name in _COLOUR_FILTERS
        or keys.get(name, set()) & {each.partition("=")[0] for each in settings.split(":")}
        for name, settings in filters_in(own)
    )
