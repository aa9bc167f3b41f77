import csv
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from relay.executor.data import formats
from relay.shared.steps.types.files import ReadData, WriteFile
from tests.files.bench import MIB, action, fails, names, put, succeeds

TABLE = 'id,title,timecode\n007,"Café, night",10:00:00:00\n008,Zoë,10:00:10;02\n'
ROWS = [
    {"id": "007", "title": "Café, night", "timecode": "10:00:00:00"},
    {"id": "008", "title": "Zoë", "timecode": "10:00:10;02"},
]
SEMICOLONS = 'id;title;timecode\n007;Café, night;10:00:00:00\n008;Zoë;"10:00:10;02"\n'
TABS = "id\ttitle\ttimecode\n007\tCafé, night\t10:00:00:00\n008\tZoë\t10:00:10;02\n"
SAVED = {
    "clean": (TABLE, {}),
    "by Excel as CSV UTF-8": (TABLE.replace("\n", "\r\n").encode("utf-8-sig"), {}),
    "by Excel as Unicode text": (TABS.encode("utf-16"), {}),
    "by Excel in Germany": (SEMICOLONS.encode("cp1252"), {"encoding": "cp1252"}),
    "with a mark that outranks the setting": (TABLE.encode("utf-8-sig"), {"encoding": "cp1252"}),
    "on an old Mac": (TABLE.replace("\n", "\r").encode("mac-roman"), {"encoding": "mac-roman"}),
    "with a sep line": ("sep=;\n" + SEMICOLONS, {}),
    "with blank rows": ("\n,,\n" + TABLE.replace("\n008", "\n  \n,,\n008") + ",,\n\n", {}),
    "with an empty last column": (TABLE.replace("\n", ",\n"), {}),
    "with spaces": ('id , title, timecode\n007, "Café, night", 10:00:00:00\n008, Zoë , 10:00:10;02', {}),
    "under a title": ("Deliveries, week 3\n\n" + SEMICOLONS, {"skip_rows": 1}),
}
ENTITIES = '<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>'
REFUSED = {
    "title": ("a.csv", "Deliveries\n\n" + TABLE, "skip_rows"),
    "padded title": ("a.csv", "Deliveries;;\n" + SEMICOLONS, "skip_rows"),
    "title over semicolons": ("a.csv", "Deliveries\nid;title\n1;a\n", "skip_rows"),
    "Windows encoding": ("a.csv", TABLE.encode("cp1252"), "Line 2 is not Unicode text. Set encoding"),
    "two delimiters": ("a.csv", "name;size, MB\na;1,5\n", "Set delimiter"),
    "repeated column": ("a.csv", "id,id\n1,2\n", "two columns 'id'"),
    "unquoted comma": ("a.csv", TABLE + "009,a,b,c\n", "Line 4 has 'c' in column 4"),
    "open quote": ("a.csv", TABLE + '009,"open,x\n010,b,c\n', "line 4 has a quote"),
    "workbook": ("a.xlsx", b"PK\3\4", "CSV"),
    "JSON comma": ("a.json", '{\n"a": 1,\n}', "no comma after a last item"),
    "JSON comment": ("a.json", '// clips\n{"a": 1}', "line 1, column 1. JSON has no comments"),
    "deep JSON": ("a.json", "[" * 100_000, "nested deeper"),
    "YAML tab": ("a.yaml", "a:\n\tb: 1\n", "spaces"),
    "XML ampersand": ("a.xml", "<a>R&D</a>", "&amp;"),
    "XML entities": ("a.xml", ENTITIES, "entities"),
    "deep XML": ("a.xml", "<a>" * 5000 + "</a>" * 5000, "nested deeper"),
    "XML in Shift JIS": ("a.xml", '<?xml version="1.0" encoding="Shift_JIS"?><a/>', "encoding setting"),
    "too large": ("a.json", b" " * (16 * MIB + 1), "16 MiB"),
}


async def read(node, path, content, **settings):
    return (await succeeds(node, "data.read", source=put(path, content), **settings))["data"]


@pytest.mark.parametrize("how", SAVED)
async def test_a_table_reads_the_same_however_it_was_saved(node, tmp_path, how):
    content, settings = SAVED[how]
    assert await read(node, tmp_path / "a.CSV", content, **settings) == ROWS


@pytest.mark.parametrize("fault", REFUSED)
async def test_a_file_that_is_ambiguous_or_broken_is_refused_with_the_cause(node, tmp_path, fault):
    name, content, words = REFUSED[fault]
    error = await fails(node, "invalid_request", "data.read", source=put(tmp_path / name, content))
    assert words in error.message


async def test_tables_of_other_shapes_are_read(node, tmp_path):
    path = tmp_path / "a.csv"
    assert await read(node, path, "1,2,\n3\n", header=False) == [["1", "2"], ["3", ""]]
    assert await read(node, path, "id,title\r\n") == []
    assert await read(node, path, 'note\r\n"two\r\nlines"\r\n') == [{"note": "two\nlines"}]
    assert await read(node, path, "a,b\n x ,y\n", trim=False) == [{"a": " x ", "b": "y"}]
    assert await read(node, path, "\r\n", allow_empty=True) is None
    await fails(node, "empty_source", "data.read", source=path)
    await fails(node, "configuration", "data.read", source=put(tmp_path / "a.txt"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_json_yaml_and_xml_read_the_same_as_windows_saves_them(node, tmp_path, encoding):
    for name, text, expected in [
        ("a.json", '{"id": 9007199254740993123,\r\n"t": "é"}', {"id": 9007199254740993123, "t": "é"}),
        ("a.yml", "on: no\r\ntc: 10:00:00:00\r\n", {"on": "no", "tc": "10:00:00:00"}),
        ("b.yml", "reel: 007\r\ntakes: [0, 010, 10]\r\n", {"reel": "007", "takes": [0, "010", 10]}),
        ("a.xml", "<a>\r\n <id>007</id>\r\n <t>é</t>\r\n</a>", {"a": {"id": "007", "t": "é"}}),
    ]:
        assert await read(node, tmp_path / name, text.encode(encoding)) == expected


async def test_xml_keeps_attributes_repeats_and_mixed_text_and_drops_namespaces(node, tmp_path):
    text = """<?xml version="1.0" encoding="ISO-8859-1"?>
    <spot xmlns="urn:a" xmlns:b="urn:b" b:id="007">
      <title xml:lang="fr">Café &amp; <i>thé</i> vert</title>
      <track>1</track><track>2</track><tag>x</tag><note/>
    </spot>"""
    title = {"@lang": "fr", "i": "thé", "#text": "Café & thé vert"}
    assert await read(node, tmp_path / "a.xml", text.encode("latin-1"), lists=["tag"]) == {
        "spot": {"@id": "007", "title": title, "track": ["1", "2"], "tag": ["x"], "note": ""}
    }


async def test_xml_attributes_that_differ_only_by_namespace_are_all_kept(node, tmp_path):
    text = '<a xmlns:p="urn:p" xmlns:q="urn:q"><b p:id="1" id="2"/><c p:id="1" q:id="2"/></a>'
    assert await read(node, tmp_path / "a.xml", text.encode()) == {
        "a": {"b": {"@{urn:p}id": "1", "@id": "2"}, "c": {"@id": "1", "@{urn:q}id": "2"}}
    }


async def test_values_stay_text_in_every_format_that_is_written(node, tmp_path):
    value = '</t><x a="1">, "é"\n- no: ${job.id} &amp;'
    data = {"row": {"t": "${trigger.payload.value}", "n": 7, "tc": "10:00:00:00"}}
    steps = {
        kind: action("file.write", to=tmp_path / f"a.{kind}", data=data["row"] if kind == "csv" else data)
        for kind in ("json", "yaml", "xml", "csv")
    }
    job = await node.run(
        {"all": {"type": "flow.parallel", "first": list(steps), "steps": steps}}, {"value": value}
    )
    assert job.status == "succeeded", job.message
    expected = {"t": value, "n": 7, "tc": "10:00:00:00"}
    older_reader = YAML(typ="safe", pure=True)
    older_reader.version = (1, 1)
    assert (
        json.loads((tmp_path / "a.json").read_bytes())
        == older_reader.load(tmp_path / "a.yaml")
        == {"row": expected}
    )
    assert {each.tag: each.text for each in ElementTree.parse(tmp_path / "a.xml").getroot()} == expected | {
        "n": "7"
    }
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.DictReader(file)) == [expected | {"n": "7"}]


async def test_no_value_becomes_a_spreadsheet_formula_and_numbers_stay_numbers(node, tmp_path):
    rows = [[cell] for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-23.5", -1, True, "007")]
    await succeeds(node, "file.write", to=tmp_path / "a.csv", data=rows)
    written = (tmp_path / "a.csv").read_text().splitlines()
    assert written == ["'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "' =1", "-23.5", "-1", "true", "007"]


async def test_a_written_file_obeys_if_exists(node, tmp_path):
    to = tmp_path / "new/a.txt"
    for _ in "12":
        assert await succeeds(node, "file.write", to=to, text="é") == {
            "path": str(to),
            "size": 2,
            "skipped": False,
        }
    await fails(node, "conflict", "file.write", to=to, text="other")
    assert (await succeeds(node, "file.write", to=to, text="other", if_exists="skip"))["skipped"]
    await succeeds(node, "file.write", to=to, text="é", encoding="cp1252", if_exists="overwrite")
    assert (to.read_bytes(), names(to.parent)) == (b"\xe9", ["a.txt"])


async def test_data_that_a_format_cannot_hold_writes_nothing(node, tmp_path):
    for name, settings in [
        ("a.csv", {"data": [{"a": [1]}]}),
        ("a.csv", {"data": [1, 2]}),
        ("a.xml", {"data": {"a": 1, "b": 2}}),
        ("a.xml", {"data": {"a": {"b><c": 1}}}),
        ("a.xml", {"data": {"a": "\0"}}),
        ("a.txt", {"text": "東京", "encoding": "cp1252"}),
    ]:
        await fails(node, "invalid_request", "file.write", to=tmp_path / name, **settings)
    assert names(tmp_path) == []


@given(
    st.sampled_from(["json", "yaml", "xml", "csv"]),
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]) | st.sampled_from(',;"\n<&')),
)
def test_what_is_written_reads_back(kind, text):
    row = {"first": f"a{text}z", "second": "007"}
    data = [row] if kind == "csv" else {"row": row}
    content = formats.render(WriteFile(to=f"/a.{kind}", data=data))
    assert formats.parse(f"/a.{kind}", content, ReadData()) == data
