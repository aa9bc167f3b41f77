"""A small library with fixed ids, so that example workflows can name its parts."""

VIEW_ID = "5e1f0a9c-0000-11f0-8000-000000000001"
COLLECTION_ID = "5e1f0a9c-0000-11f0-8000-000000000002"
ASSET_ID = "5e1f0a9c-0000-11f0-8000-000000000003"


def add_samples(iconik):
    states = [{"label": name, "value": name} for name in ("New", "Approved", "Archived", "Restored")]
    fields = [
        "Client",
        {"name": "Status", "field_type": "drop_down", "options": states},
        {"name": "Tags", "field_type": "tag_cloud", "multi": True},
        {"name": "ArchiveKey", "label": "Archive key"},
    ]
    iconik.add_view("Delivery", fields, id=VIEW_ID)
    iconik.add_collection("Harbour documentary", id=COLLECTION_ID)
    rushes = iconik.add_collection("Rushes", parent_id=COLLECTION_ID)["id"]
    iconik.add_asset(
        "Opening titles",
        id=ASSET_ID,
        collection=COLLECTION_ID,
        metadata={"Client": "Harbour Films", "Status": "Approved", "Tags": ["graphics", "titles"]},
        content=b"Sample content in place of a movie.\n",
        file_name="opening-titles.txt",
    )
    for day in (1, 2, 3):
        iconik.add_asset(f"Day {day} rushes", collection=rushes, metadata={"Status": "New"})
