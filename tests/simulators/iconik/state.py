"""What the simulated tenant holds, and the ways to fill it without the API."""

import shutil
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

APP_ID = "5e1f0a9c-0000-11f0-8000-00000000a991"
AUTH_TOKEN = "simulated-iconik-token"
CLICK_TOKEN = "simulated-click-token"
SYSTEM_ID = "5e1f0a9c-0000-11f0-8000-0000000d0a11"
USER_ID = "5e1f0a9c-0000-11f0-8000-000000005e12"


@dataclass
class Switches:
    """Conditions to provoke, and behaviour of the real service that is not documented."""

    token_revoked: bool = False
    missing_roles: set = field(default_factory=set)
    missing_role_status: int = 403  # may be 401
    rate_limit: tuple | None = (1000, 20)  # requests, seconds
    retry_after: str | None = None  # sent with the limit's 429
    index_lag: float = 0  # seconds by which search trails writes
    largest_page: int = 500
    deepest_item: int = 10_000  # where paging by number ends
    past_last_page_is_404: bool = False
    page_counts: bool = True  # every key of a list envelope is optional
    no_files_is_404: bool = False
    deleted_asset_is_404: bool = False
    empty_fields_are_null: bool = False
    append_drops_duplicates: bool = False
    second_membership_status: int = 201
    second_original_is_refused: bool = False
    finished_job_is_frozen: bool = False
    keyframes_ignored: bool = False
    app_id_breaks_registration: bool = False
    deliver_clicks_twice: bool = False
    signed_url_seconds: float = 3600
    largest_put: int = 5 * 10**9
    smallest_part: int = 5 * 2**20
    ranges: bool = True  # whether the storage honours Range


def new_id():
    # A made-up node, so that no id carries this machine's hardware address.
    return str(uuid.uuid1(node=0x0242AC110002))


class Tenant:
    """Objects are kept by id, in their wire form and in order of creation."""

    def __init__(self, clock, folder):
        self.clock = clock
        self.folder = Path(folder)
        self.reset()

    def reset(self):
        self.switches = Switches()
        self.assets, self.collections, self.views, self.users, self.storages = {}, {}, {}, {}, {}
        self.formats, self.file_sets, self.files, self.proxies = {}, {}, {}, {}
        self.jobs, self.segments, self.custom_actions, self.webhooks = {}, {}, {}, {}
        self.members = {}  # collection id -> {object id: object type}
        self.values = {}  # object id -> {field name: [value]}
        self.index = {}  # object id -> [(written at, search document)]
        self.open_uploads = {}  # upload id -> file id
        self.recent_calls = []
        self.deliveries = []  # (url, body, status or None) of each click and webhook sent
        for stored in self.folder.iterdir():
            shutil.rmtree(stored)
        self.add_user("Sample", "Editor", id=USER_ID)
        self.storage = self.add_storage("Cloud originals")

    def timestamp(self):
        return datetime.fromtimestamp(self.clock.now(), UTC).isoformat(timespec="microseconds")

    def insert(self, table, fields):
        now = self.timestamp()
        record = {"date_created": now, "date_modified": now, **fields, "id": fields.get("id") or new_id()}
        table[record["id"]] = record
        return record

    def change(self, record, fields):
        record.update(fields, id=record["id"], date_modified=self.timestamp())
        if record["id"] in self.index:
            self.reindex(record["id"])
        return record

    def add_user(self, first_name, last_name=None, **fields):
        user = {"first_name": first_name, "last_name": last_name, "email": None}
        return self.insert(self.users, {**user, "type": "STANDARD", "status": "ACTIVE", **fields})

    def add_storage(self, name, method="S3", **fields):
        storage = {"name": name, "method": method, "purpose": "FILES", "status": "ACTIVE", "settings": {}}
        return self.insert(self.storages, {**storage, **fields})

    def add_view(self, name, view_fields, **fields):
        """Each of `view_fields` is a field's name, or a mapping with at least `name`."""
        plain = {"field_type": "string", "multi": False, "required": False, "read_only": False, "options": []}
        given = [{"name": item} if isinstance(item, str) else item for item in view_fields]
        listed = [{**plain, "label": item["name"], **item} for item in given]
        return self.insert(self.views, {"name": name, "description": None, "view_fields": listed, **fields})

    def add_asset(self, title, *, collection=None, metadata=None, content=None, file_name=None, **fields):
        """`content`, bytes or a path, becomes the asset's original file."""
        progress = {"analyze_status": "N/A", "archive_status": "NOT_ARCHIVED", "is_online": False}
        version = {
            **progress,
            "id": new_id(),
            "status": "ACTIVE",
            "transcribe_status": "N/A",
            "face_recognition_status": "N/A",
            "has_unconfirmed_persons": False,
            "person_ids": [],
            "created_by_user": USER_ID,
            "date_created": self.timestamp(),
        }
        defaults = {"type": "ASSET", "object_type": "assets", "versions": [version], **progress}
        asset = self._add_object(self.assets, title, {**defaults, **fields}, collection, metadata)
        if content is not None:
            self.add_file(asset["id"], file_name or title, content)
        return asset

    def add_collection(self, title, *, parent_id=None, metadata=None, **fields):
        defaults = {"object_type": "collections", "parent_id": parent_id, "is_root": parent_id is None}
        return self._add_object(self.collections, title, {**defaults, **fields}, parent_id, metadata)

    def _add_object(self, table, title, fields, collection, metadata):
        unset = {"external_id": None, "category": None}
        record = self.insert(
            table, {"title": title, "status": "ACTIVE", "created_by_user": USER_ID, **unset, **fields}
        )
        self.values[record["id"]] = {
            name: value if isinstance(value, list) else [value] for name, value in (metadata or {}).items()
        }
        if collection:
            self.members.setdefault(collection, {})[record["id"]] = record["object_type"]
        self.reindex(record["id"])
        return record

    def add_member(self, collection_id, object_id):
        self.members.setdefault(collection_id, {})[object_id] = self.object(object_id)["object_type"]
        self.reindex(object_id)

    def add_file(self, asset_id, name, content, *, format_name="ORIGINAL", status="CLOSED"):
        owner = {"asset_id": asset_id, "status": "ACTIVE"}
        format_id = self.insert(self.formats, {**owner, "name": format_name})["id"]
        place = {"format_id": format_id, "storage_id": self.storage["id"], "name": name}
        file_set = self.insert(self.file_sets, {**owner, **place, "base_dir": "", "component_ids": []})
        file = {"original_name": name, "directory_path": "", "type": "FILE", "file_set_id": file_set["id"]}
        file = self.insert(
            self.files, {**owner, **place, **file, "status": status, "storage_method": self.storage["method"]}
        )
        stored = self.stored_path(file["id"])
        stored.parent.mkdir()
        if isinstance(content, bytes):
            stored.write_bytes(content)
        else:
            shutil.copyfile(content, stored)
        file["size"] = stored.stat().st_size
        self.change(self.assets[asset_id], {"is_online": status == "CLOSED"})
        return file

    def stored_path(self, file_id):
        return self.folder / file_id / "content"

    def files_of(self, asset_id):
        return [file for file in self.files.values() if file["asset_id"] == asset_id]

    def object(self, object_id):
        return self.assets.get(object_id) or self.collections.get(object_id)

    def parents(self, object_id):
        return [collection for collection, members in self.members.items() if object_id in members]

    def ancestors(self, object_id):
        found = self.parents(object_id)
        for collection in found:
            found.extend(parent for parent in self.parents(collection) if parent not in found)
        return found

    def reindex(self, object_id):
        document = {
            **self.object(object_id),
            "metadata": {name: list(values) for name, values in self.values[object_id].items() if values},
            "in_collections": self.parents(object_id),
            "ancestor_collections": self.ancestors(object_id),
        }
        self.index.setdefault(object_id, []).append((self.clock.now(), document))

    def searchable(self):
        horizon = self.clock.now() - self.switches.index_lag
        for history in list(self.index.values()):
            if visible := [document for written, document in history if written <= horizon]:
                yield visible[-1]
