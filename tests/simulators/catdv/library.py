"""Catalogs, clips and field definitions, and the rules for changing them."""

import copy

LONGEST_MARKER_NAME = 255
WRITABLE = ("name", "notes", "bigNotes", "tape", "bin", "status", "marked", "rating", "clipref")
TIMECODES = ("in", "out", "in2", "out2")
_RATES = {2398: 24000 / 1001, 2997: 30000 / 1001, 3000: 30000 / 1001, 5994: 60000 / 1001, 6000: 60000 / 1001}


class ServerException(Exception):
    """What the real server lets escape as an HTTP 500."""


def timecode(fmt, secs):
    fmt = int(fmt)
    rate = _RATES.get(fmt, fmt)
    frames = label = round(secs * rate)
    base = round(rate)
    if drop_frame := fmt in (2997, 5994):
        skipped = base // 15
        tens, rest = divmod(frames, base * 600 - 9 * skipped)
        label += skipped * (9 * tens + max(rest - skipped, 0) // (base * 60 - skipped))
    seconds, frame = divmod(label, base)
    text = (
        f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if drop_frame else ':'}{frame:02}"
    )
    return {"fmt": fmt, "frm": frames, "secs": frames / rate, "txt": text}


def _completed(holder):
    """The holder's timecodes, worked out from `fmt` and `secs` alone."""
    try:
        return {
            key: timecode(holder[key]["fmt"], holder[key]["secs"]) for key in TIMECODES if holder.get(key)
        }
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise ServerException("java.lang.NullPointerException: Timecode") from error


class Library:
    def __init__(self, clock):
        self.catalogs = {}
        self.clips = {}
        self.fields = []
        self._clock = clock

    def add_catalog(self, catalog_id, name, *, read_only=False):
        catalog = {"ID": catalog_id, "name": name, "readOnly": read_only, "groupID": 3, "groupName": "Post"}
        self.catalogs[catalog_id] = catalog

    def add_field(self, identifier, name, field_type="text", *, values=None, **keys):
        definition = {
            "ID": str(1000 + len(self.fields)),
            "identifier": identifier,
            "name": name,
            "memberOf": "clip",
            "fieldType": field_type,
            "fieldGroupID": 2,
            "isBuiltin": False,
            "isEditable": True,
            "isMandatory": False,
            "isMultiValue": field_type.startswith("multi-"),
            "isList": values is not None,
            "canQuery": True,
        }
        if values is not None:
            definition["picklist"] = {"values": values, "isExtensible": False, "isLocked": False}
        self.fields.append(definition | keys)

    def remove_field(self, identifier):
        self.fields = [field for field in self.fields if field["identifier"] != identifier]

    def definition(self, identifier):
        return next((field for field in self.fields if field["identifier"] == identifier), None)

    def add_clip(self, values, *, catalog_id=17, clip_id=None):
        clip_id = clip_id or max(self.clips, default=4000) + 1
        clip = {"ID": clip_id, "catalogID": catalog_id, "type": values.get("type", "clip"), "fields": {}}
        if media := values.get("media"):
            clip["sourceMediaID"] = clip_id - 3000
            clip["media"] = {"ID": clip["sourceMediaID"], **media}
        if "importSource" in values:
            clip["importSource"] = values["importSource"]
        self.clips[clip_id] = self._changed(clip, values)
        return self.clips[clip_id]

    def update_clip(self, clip_id, values):
        self.clips[clip_id] = self._changed(self.clips[clip_id], values)
        return self.clips[clip_id]

    def _changed(self, clip, values):
        clip = copy.deepcopy(clip) | {key: values[key] for key in WRITABLE if key in values}
        clip |= _completed(values)
        if "in" in clip and "out" in clip:
            fmt = clip["in"]["fmt"]
            clip["duration"] = timecode(fmt, clip["out"]["secs"] - clip["in"]["secs"])
            clip["fps"] = round(float(_RATES.get(fmt, fmt)), 3)
        if "markers" in values:
            if any(len(marker.get("name") or "") > LONGEST_MARKER_NAME for marker in values["markers"]):
                raise ServerException("Data truncation: Data too long for column 'name' at row 1")
            clip["markers"] = [marker | _completed(marker) for marker in values["markers"]]
        for identifier, value in values.get("fields", {}).items():
            if value == "":
                clip["fields"].pop(identifier, None)
            elif isinstance(value, str) and (self.definition(identifier) or {}).get("isMultiValue"):
                clip["fields"][identifier] = value.split("\n")
            else:
                clip["fields"][identifier] = value
        clip["modifiedDate"] = max(int(self._clock.now() * 1000), clip.get("modifiedDate", 0) + 1)
        return clip
