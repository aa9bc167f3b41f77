"""A small facility's library, with one of each awkward case."""

PROMOS, RUSHES, ARCHIVE = 17, 18, 19  # catalogs; the archive is read-only

HARBOUR = 4102  # starts at 01:00:00:00 and has a marker
DROP_FRAME = 4103
NO_MEDIA = 4104
MARKED = 4105  # has other people's markers, with keys that no client knows
BRACKETS = 4106
LOCKED = 4107  # in the read-only catalog

STATE = "acme.review.state"
KEYWORDS = "acme.keywords"
NON_ASCII = "acme.název.pořadu"


def _span(start, end, fmt=25):
    return {"in": {"fmt": fmt, "secs": start}, "out": {"fmt": fmt, "secs": end}}


def _media(name):
    return {
        "media": {"filePath": f"/Volumes/Media/{name}", "fileSize": 52428800, "fields": {"acme.reel": "A1"}}
    }


def seed(library):
    library.add_catalog(PROMOS, "Promos")
    library.add_catalog(RUSHES, "Rushes")
    library.add_catalog(ARCHIVE, "Archive", read_only=True)

    library.add_field("name", "Name", ID="NM1", isBuiltin=True)
    library.add_field(STATE, "Review state", "picklist", values=["Ready", "Approved", "Rejected"])
    library.add_field(KEYWORDS, "Keywords", "multi-picklist", values=["sea", "boat", "dawn"])
    library.fields[-1]["picklist"]["isExtensible"] = True
    library.add_field(NON_ASCII, "Název pořadu")
    library.add_field("acme.cleared", "Cleared", "checkbox")
    library.add_field("acme.air.date", "Air date", "datetime")
    library.add_field("acme.house.id", "House ID", isEditable=False)
    library.add_field("acme.archive.location", "Archive location")
    library.add_field("acme.framing", "Framing", "radio", data="Wide\nMedium\nClose")
    library.add_field("U7", "Producer", ID=7)
    library.add_field("acme.reel", "Reel", memberOf="media")

    gull = {"name": "Gull", "category": "Event", "description": "", "in": {"fmt": 25, "secs": 3602.0}}
    harbour = {
        "name": "Harbour dawn",
        "bin": "Day 1",
        "status": "Review",
        "markers": [gull],
        "fields": {
            STATE: "Ready",
            KEYWORDS: ["sea", "boat"],
            NON_ASCII: "Přístav za úsvitu",
            "acme.cleared": "false",
            "acme.air.date": "2027-01-15 20:00:00",
            "acme.house.id": "H-0042",
        },
    }
    library.add_clip(harbour | _span(3600, 3630) | _media("harbour.mov"), clip_id=HARBOUR)
    street = {"name": "Street interview", "fields": {STATE: "Approved"}}
    library.add_clip(street | _span(3599.9964, 3720, 2997) | _media("street.mxf"), clip_id=DROP_FRAME)
    library.add_clip({"name": "Rough cut", "type": "seq"}, clip_id=NO_MEDIA)
    markers = [
        {"name": "Žluťoučký kůň", "category": "Note", "color": "#ff8800", "in": {"fmt": 25, "secs": 1.0}},
        {"name": "Boom in shot", "category": "QC", "fields": {"acme.severity": "2"}} | _span(4, 6),
    ]
    market = {"name": "Fish market", "markers": markers} | _span(0, 45) | _media("market.mov")
    library.add_clip(market, catalog_id=RUSHES, clip_id=MARKED)
    take = {"name": "Take (2) ~ final"} | _span(0, 12) | _media("take2.mov")
    library.add_clip(take, catalog_id=RUSHES, clip_id=BRACKETS)
    opening = {"name": "Opening night"} | _span(0, 90) | _media("opening.mov")
    library.add_clip(opening, catalog_id=ARCHIVE, clip_id=LOCKED)
