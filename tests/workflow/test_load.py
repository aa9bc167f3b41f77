import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared.workflow.load import LoadError, load

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

YAML = "# Café\nid: a\nsteps:\n  one:\n    list:\n      - 1\n      - |\n        two\n        lines\n"
DATA = {"id": "a", "steps": {"one": {"list": [1, "two\nlines\n"]}}}


def refusal(source):
    with pytest.raises(LoadError) as caught:
        load(source)
    return caught.value


@pytest.mark.parametrize(
    "text", ["no", "on", "02:30", "2027-03-14", "2027-03-14T02:30:00Z", "1_000", ".inf", "1e999"]
)
def test_what_only_older_yaml_or_no_json_would_convert_stays_text(text):
    assert load(f"{text}: {text}").data == {text: text}


def test_numbers_booleans_and_null_have_their_types_and_keys_are_text():
    data = load("404: [12, 1.5, 0x1F, True, ~, '3', !!str 4]\ntrue:").data
    assert data == {"404": [12, 1.5, 31, True, None, "3", "4"], "true": None}


@pytest.mark.parametrize("form", ["id: {}", '{{"id": {}}}'])
def test_a_whole_number_may_have_any_length(form):
    assert load(form.format("1" + "0" * 5000)).data == {"id": 10**5000}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_bom_and_crlf_change_neither_data_nor_lines(encoding, line_end):
    document = load(YAML.replace("\n", line_end).encode(encoding))
    assert document.data == DATA
    assert [
        document.line(place) for place in (["id"], ["steps", "one", "list", 1], ["steps", "one", "gone"])
    ] == [2, 7, 4]


def test_json_has_lines_too():
    document = load(json.dumps(DATA, indent="\t"))
    assert (document.data, document.line(["steps", "one", "list", 1])) == (DATA, 7)


@seeded
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
        max_leaves=8,
    )
)
def test_any_json_reads_as_itself(value):
    assert load(json.dumps({"value": value})).data == {"value": value}


@seeded
@given(st.text("a1:-[]{},&*!|>?%#'\"\\ \t\n", max_size=14))
def test_any_text_gives_data_or_a_load_error(text):
    try:
        data = load(text).data
    except LoadError as error:
        assert error.message
    else:
        assert json.loads(json.dumps(data)) == data


def test_aliases_and_merges_give_separate_copies():
    data = load("a: &base {x: [1], y: 2}\nb: {y: 3, <<: *base}\nc: *base").data
    assert data == {"a": {"x": [1], "y": 2}, "b": {"x": [1], "y": 3}, "c": {"x": [1], "y": 2}}
    assert data["a"]["x"] is not data["c"]["x"]


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 3, "'a' is repeated: it is on line 1"),
        ('{"a": 1,\n"a": 2}', 2, "repeated"),
        ('{"a": 1\n"b": 2}', 2, "not valid JSON"),
        ("a:\n\tb: 1", 2, "tabs"),
        ("a: 1\nwith: {to: ${item.path}}", 2, "in quotes"),
        ("a: 1\npatterns: [*.mov]", 2, "in quotes"),
        ("a: 1\nb: Failed: badly", 2, "in quotes"),
        ('a: 1\nb: "C:\\Media"', 2, "single quotes"),
        ("a: 1\nb: 'open\nc: 2\n", 2, "not valid YAML"),
        ("a: 1\n---\nb: 2", 3, "more than one document"),
        ("a: !!python/object:os.system x", 1, "not supported"),
        ("a: &loop [*loop]", 1, "no anchor"),
        ("a: 1\nb: caf\xe9".encode("cp1252"), 2, "UTF-8"),
        ("a: 1\nb: \x07", 2, "U+0007"),
        ('{"a": 1,\n"b": NaN}', 2, "NaN is not"),
        ("a: 1\nb:\u00a02\nc: 3", 2, "no-break space"),
        ("b:\u00a02\nc: 3", 1, "no-break space"),
        ("```yaml\na: 1\n```", 1, "neither YAML nor JSON"),
        ('// Mine\n{\n"a": 1}', 1, "Comments start with #"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(source, line, cause):
    error = refusal(source)
    assert error.line == line
    assert cause in str(error)


@pytest.mark.parametrize("start", ["", "# YAML\n"])
def test_nesting_stops_at_100(start):
    assert load(start + "[" * 100 + "]" * 100).data
    for depth in (101, 100_000):
        assert "deeper than 100" in str(refusal(start + "[" * depth + "]" * depth))


def test_aliases_cannot_pass_the_limits():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "once its aliases" in str(refusal("\n".join([f"l0: &l0 {'x' * 1000}", *levels])))
    assert "deeper than 100" in str(refusal(f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}"))


def test_a_file_over_2_mib_is_refused():
    assert "larger than 2 MiB" in str(refusal("a: " + "é" * 2**20))
