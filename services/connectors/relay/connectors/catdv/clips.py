"""Clips as CatDV sends them, turned into the values that steps publish."""

from typing import Any

from relay.shared import clock, heavy, json_slices

Clip = dict[str, Any]

# `fmt` is a code. These are the ones that are not the rate itself.
_NTSC = {2398: 24000, 2997: 30000, 3000: 30000, 5994: 60000, 6000: 60000}


def frame_rate(fmt: int) -> float:
    return _NTSC[fmt] / 1001 if fmt in _NTSC else float(fmt)


def format_code(fps: float) -> int:
    """The nearest timecode format. A rate that CatDV has no code for is counted in hundredths."""
    codes = (15, 2398, 24, 25, 2997, 30, 50, 5994, 60)
    return next((code for code in codes if abs(frame_rate(code) - fps) < 0.01), 100)


def timecode(fmt: int, seconds: float) -> dict[str, Any]:
    rate = frame_rate(fmt)
    return {"fmt": fmt, "secs": round(round(seconds * rate) / rate, 6)}


def seconds_of(time: dict[str, Any] | None) -> float | None:
    return None if not time or time.get("secs") is None else float(time["secs"])


def custom_values(holder: dict[str, Any]) -> dict[str, Any]:
    values = holder.get("fields") or holder.get("userFields") or holder.get("metadata") or {}
    return {identifier: value for identifier, value in values.items() if value is not None}


def publish_all(clips: list[Clip]) -> list[dict[str, Any]]:
    """For `heavy.run`."""
    if json_slices.is_large(clips):
        heavy.leave_loop()
    return list(map(publish, clips))


def publish(clip: Clip) -> dict[str, Any]:
    """CatDV leaves out what is empty. Here every built-in field is present."""
    catalog, media = clip.get("catalog") or {}, clip.get("media") or {}
    start = seconds_of(clip.get("in")) or 0.0
    built_in = {
        "id": clip["ID"],
        "name": clip.get("name") or "",
        "type": clip.get("type") or "clip",
        "status": clip.get("status") or "",
        "notes": clip.get("notes") or "",
        "big_notes": clip.get("bigNotes") or "",
        "bin": clip.get("bin") or "",
        "tape": clip.get("tape") or "",
        "reference": clip.get("clipref") or "",
        "format": clip.get("format") or "",
        "rating": clip.get("rating") or 0,
        "marked": bool(clip.get("marked")),
        "catalog_id": clip.get("catalogID") or catalog.get("ID"),
        "catalog_name": catalog.get("name") or "",
        "fps": clip.get("fps"),
        "start": start,
        "start_timecode": (clip.get("in") or {}).get("txt") or "",
        "duration": seconds_of(clip.get("duration")),
        "path": media.get("filePath") or None,
        "size": media.get("fileSize"),
        "media_fields": custom_values(media),
        "recorded_at": _moment(clip.get("recordedDate")),
        "modified_at": _moment(clip.get("modifiedDate") or clip.get("modifyDate")),
        "markers": [_publish_marker(marker, start) for marker in clip.get("markers") or []],
    }
    return {"clip": built_in, "fields": custom_values(clip)}


def _publish_marker(marker: dict[str, Any], start: float) -> dict[str, Any]:
    begins, ends = seconds_of(marker.get("in")) or 0.0, seconds_of(marker.get("out"))
    return {
        "name": marker.get("name") or "",
        "category": marker.get("category") or "",
        "description": marker.get("description") or "",
        "at": round(begins - start, 6),
        "duration": None if ends is None else round(ends - begins, 6),
    }


def _moment(milliseconds: object) -> str | None:
    if not isinstance(milliseconds, int | float):
        return None
    return clock.iso(milliseconds / 1000)
