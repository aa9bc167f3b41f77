import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared.expressions import ExpressionError, budget, compile_value
from relay.shared.expressions.filters import FILTERS, TESTS

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

STORAGES = [
    {
        "name": "media",
        "path": "/mnt/media",
        "aliases": {
            "mac": "/Volumes/Media",
            "windows": "\\\\nas\\media",
            "drive": "M:\\",
            "web": "https://a.example/m",
        },
    }
]
ROWS = [{"n": "b", "size": 2}, {"n": "a", "size": 1}]


def evaluate(source, **variables):
    return compile_value(f"${{{source}}}").render(
        {"vars": {"rows": ROWS, **variables}, "_storages": STORAGES}
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("'2027-03-01T23:30:00Z' | date", "2027-03-01"),
        ("'2027-03-01T23:30:00Z' | date('%d %H:%M', 'Europe/Berlin')", "02 00:30"),
        ("86400 | iso_date", "1970-01-02T00:00:00+00:00"),
        ("'1970-01-02' | timestamp", 86400),
        ("'01/02/2027' | parse_date('%d/%m/%Y')", "2027-02-01T00:00:00+00:00"),
        ("'2027-03-13T12:00' | date_add(days=1, timezone='America/New_York')", "2027-03-14T12:00:00-04:00"),
        ("'2027-03-13T12:00' | date_add(hours=24, timezone='America/New_York')", "2027-03-14T13:00:00-04:00"),
        (r"'A001_C002' | regex_search('C(\d+)')", "002"),
        (r"'A001_C002' | regex_search('(\w)(\d+)')", ["A", "001"]),
        (r"'A001_C002' | regex_search('(?P<reel>A\d+)')", {"reel": "A001"}),
        (r"'A001_C002' | regex_findall('\d+')", ["001", "002"]),
        (r"'a cat' | regex_replace('\b(c)at', '\1ow')", "a cow"),
        (r"'a cat' | regex_replace('\\b(c)at', '\\1ow')", "a cow"),
        ("'A.MOV' is matching('mov$', ignore_case=true)", True),
        ("['/in/a.b.mov'] | map('filename') + ['/in/a.b.mov' | basename]", ["a.b.mov", "a.b"]),
        (
            "['/in/a.b.mov' | ext, '/in/card/' | dirname, '/in/a.mov' | with_ext('.xml')]",
            [".mov", "/in", "/in/a.xml"],
        ),
        ("'/in/day 1/a.mov' | relative_to('/in/')", "day 1/a.mov"),
        ("'../Q&A: what?.mov ' | safe_name", "_Q&A_ what_.mov"),
        ("'con.txt' | safe_name", "_con.txt"),
        ("'/mnt/media/a b/c.mov' | path_on('mac')", "/Volumes/Media/a b/c.mov"),
        ("'/mnt/media/a b/c.mov' | path_on('windows')", "\\\\nas\\media\\a b\\c.mov"),
        ("'/mnt/media/a b/c.mov' | path_on('drive')", "M:\\a b\\c.mov"),
        ("'/mnt/media/a b/c.mov' | path_on('web')", "https://a.example/m/a%20b/c.mov"),
        ("'/mnt/media/a b/c.mov' | path_on('windows') | upper | local_path", "/mnt/media/A B/C.MOV"),
        ("'/mnt/media/a b/c.mov' | path_on('web') | local_path", "/mnt/media/a b/c.mov"),
        ("90000 | timecode(25)", "01:00:00:00"),
        ("1800 | timecode(29.97, drop=true)", "00:01:00;02"),
        ("'01:00:00;00' | frames('30000/1001')", 107892),
        ("'01:00:00;00' | frames(59.94)", 215784),
        ("'23:59:59:24' | timecode_add(2, 25)", "00:00:00:01"),
        ("3603.6 | seconds_to_timecode(23.976)", "01:00:00:00"),
        ("'00:00:02:12' | timecode_to_seconds(24)", 2.5),
        ("'é' | b64encode", "w6k="),
        ("'w6k' | b64decode", "é"),
        ("{'z': '<é>', 'a': [null]} | tojson", '{"z": "<é>", "a": [null]}'),
        ("{'a': 'b c', 'd': true} | urlencode", "a=b+c&d=true"),
        ("'9007199254740993123' | int", 9007199254740993123),
        ("'n/a' | int(0)", 0),
        ("'False' | bool", False),
        ("'%s_%03d' | format('shot', 7)", "shot_007"),
        ("'%03d' % 7", "007"),
        ("'a\\r\\nb\\n' | lines", ["a", "b"]),
        ("vars.rows | sort(attribute='n') | map(attribute='n') | join('+')", "a+b"),
        ("vars.rows | selectattr('size', '>', 1) | sum(attribute='size')", 2),
        ("vars.rows | selectattr('gone', 'defined')", []),
        ("(vars.rows | groupby('n')).0.list", [ROWS[1]]),
        ("vars.rows.0 | items", [["n", "b"], ["size", 2]]),
        ("[1, 2, 3] | batch(2) | flatten | reverse", [3, 2, 1]),
    ],
)
def test_a_filter_gives_its_result(source, expected):
    assert evaluate(source) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("'n/a' | int", "not a whole number"),
        ("'1,5' | float", "not a number"),
        ("'01/02/2027' | date", "parse_date"),
        ("0 | date('YYYY')", "no % codes"),
        ("0 | date('%Y', 'Mars/Base')", "no time zone"),
        ("'00:01:00;00' | frames(29.97)", "no frame"),
        ("0 | timecode(25, drop=true)", "no drop-frame"),
        ("'/mnt/media2/a' | path_on('mac')", "none of this node's storages"),
        ("'/mnt/media/a' | path_on('linux')", "It has: drive, mac, web, windows"),
        ("'/Volumes/Media/../a' | local_path", "none of this node's storages"),
        ("'2' + 1", "cannot be added"),
        ("'2' > 1", "cannot compare text and a number"),
        ("1 / 0", "divides by zero"),
        ("1e308 * 10", "not a finite number"),
    ],
)
def test_an_unusable_value_names_its_cause(source, cause):
    with pytest.raises(ExpressionError) as caught:
        evaluate(source)
    assert caught.value.kind == "invalid_request"
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        "9 ** (9 ** 9)",
        "9" + " ** 99" * 9,
        "'x' * 10**10",
        "[[[0] * 1000] * 1000] * 1000",
        "'x' | center(10**10)",
        "'x' | zfill(10**10)",
        "'x' | indent(10**10)",
        "'%9999999999d' % 1",
        "'%*d' | format(10**10, 1)",
        "vars.big | replace('x', vars.big)",
        "vars.big | regex_replace('x', vars.big)",
        "([1] * 10**4) | join(vars.big)",
        "([1] * 10**4) | map('center', 10**7)",
        "([{}] * 10**4) | map(attribute='a', default=vars.big)",
        "[" + "vars.big, " * 200 + "]",
        " ~ ".join(["vars.big"] * 200),
        "1 | round(10**9, 'ceil')",
        "'1e999999999' | int",
        "'a' | regex_search('((a{999}){999}){999}')",
    ],
    ids=lambda source: source[:40],
)
def test_an_expression_cannot_exhaust_a_node(source):
    with pytest.raises(ExpressionError):
        evaluate(source, big="x" * 2**20)


@pytest.mark.parametrize(
    "source", ["('a' * 60 ~ '!') | regex_match('^(a|aa)+$')", "vars.many | reject('in', vars.many) | length"]
)
def test_an_expression_cannot_hang_a_node(source, monkeypatch):
    monkeypatch.setattr(budget, "MAX_SECONDS", 0.05)
    with pytest.raises(ExpressionError, match="seconds to work out"):
        evaluate(source, many=list(range(200_000)))


def test_plain_references_cannot_multiply_a_value_either():
    for written in (["${vars.big}"] * 200, "${vars.big}" * 200):
        with pytest.raises(ExpressionError, match="64 MiB"):
            compile_value(written).render({"vars": {"big": "x" * 2**20}})


@seeded
@given(
    st.integers(0, 2_000_000), st.sampled_from([(24, False), (29.97, False), (29.97, True), (59.94, True)])
)
def test_a_frame_number_survives_being_a_timecode(count, standard):
    rate, drop = standard
    assert evaluate("vars.n | timecode(vars.r, vars.d) | frames(vars.r)", n=count, r=rate, d=drop) == count


@seeded
@given(st.text(st.characters(), max_size=20), st.integers(1, 40))
def test_a_safe_name_is_one_visible_file_name(text, repeats):
    name = evaluate("vars.t | safe_name", t=text * repeats)
    assert 0 < len(name.encode()) <= 255
    assert not set(name) & set('/\\\0\n:*?"<>|')
    assert name[0] not in ". -" and name[-1] not in ". "


literals = st.sampled_from(
    [
        "0",
        "-1",
        "25",
        "1.5",
        "10**30",
        "''",
        "'a'",
        "'%s'",
        "'/a/b.c'",
        "null",
        "true",
        "[]",
        "[1, 'a']",
        "{'a': 1}",
        "vars.rows",
        "vars.gone",
    ]
)
expressions = st.recursive(
    literals,
    lambda inner: st.one_of(
        st.builds(
            "({} | {}({}))".format,
            inner,
            st.sampled_from(sorted(FILTERS)),
            st.lists(inner, max_size=2).map(",".join),
        ),
        st.builds("({} is {})".format, inner, st.sampled_from(sorted(filter(str.isalpha, TESTS)))),
        st.builds(
            "({} {} {})".format, inner, st.sampled_from([*"+-*/%~<", "**", "//", "in", "or", "if"]), inner
        ),
        st.builds("({})[{}]".format, inner, inner | inner.map("{}:".format)),
    ),
    max_leaves=4,
)


def is_json(value):
    if isinstance(value, dict):
        return all(type(key) is str and is_json(item) for key, item in value.items())
    return (
        all(map(is_json, value))
        if type(value) is list
        else type(value) in (str, int, float, bool, type(None))
    )


@settings(seeded, max_examples=400)
@given(expressions | st.text("a.0[]'\\|(){}$ ~:٣", max_size=8))
def test_any_expression_gives_json_data_or_an_expression_error(source):
    try:
        value = evaluate(source)
    except ExpressionError as error:
        assert error.kind in ("configuration", "missing_value", "invalid_request")
    else:
        assert is_json(value)


def test_the_manual_names_every_filter():
    manual = (Path(__file__).parents[2] / "docs" / "values.md").read_text()
    assert [name for name in FILTERS if not re.search(rf"`{name}[`(]", manual)] == []
