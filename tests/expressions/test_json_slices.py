"""Large JSON is read and written in slices, with the results that the json module gives."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared import heavy, hiding, json_slices, jsontext
from relay.shared.errors import Invalid
from relay.shared.expressions import compile_value
from relay.shared.expressions.filters import lists

texts = st.text(alphabet=',:[]{}"\\ aé\n', max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(texts, inner, max_size=6),
    max_leaves=40,
)


@pytest.fixture
def tiny_slices(monkeypatch):
    monkeypatch.setattr(json_slices, "LARGE_TEXT", 12)
    monkeypatch.setattr(json_slices, "MOST_PARTS", 24)
    monkeypatch.setattr(json_slices.is_large, "__defaults__", (4,))


@given(values, st.sampled_from([None, 1]))
def test_sliced_json_is_the_same_json(tiny_slices, value, indent):
    assert jsontext.dumps(value) == json.dumps(value, separators=(",", ":"))
    assert jsontext.size(value) == len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
    text = json.dumps(value, indent=indent)
    assert json.dumps(jsontext.loads(text)) == json.dumps(jsontext.parse(text.encode("utf-16")))
    assert json.dumps(jsontext.loads(text), indent=indent) == text


@settings(max_examples=400)
@given(values, st.integers(0), st.sampled_from(["", *',:[]{}" 1e']), st.integers(0, 1))
def test_damaged_json_is_refused_exactly_when_the_json_module_refuses_it(tiny_slices, value, at, put, cut):
    text = json.dumps([value, value, {"k": value}])
    at %= len(text)
    text = text[:at] + put + text[at + cut :]

    def outcome(read):
        try:
            return json.dumps(read(text))
        except json.JSONDecodeError:
            return None

    assert outcome(jsontext.decode) == outcome(json.loads)


def test_a_fault_deep_in_a_large_text_is_named_by_its_line():
    with pytest.raises(Invalid, match="line 50001, column 3"):
        jsontext.parse("[" + '{"a": 1},\n' * 50_000 + "1 2]")
    with pytest.raises(Invalid, match="nested deeper"):
        jsontext.parse("[" * 100_000)


@pytest.mark.parametrize(
    "value",
    [[0] * 20_000, {"a": {"b": "x" * 400_000}}, [10**19_000] * 4],
    ids=["many", "long text", "long numbers"],
)
def test_a_large_value_is_never_handled_on_the_event_loop(value):
    text = jsontext.dumps(value) + " " * json_slices.LARGE_TEXT
    for function, argument in ((jsontext.dumps, value), (jsontext.size, value), (jsontext.loads, text)):
        with pytest.raises(heavy.TooHeavy):
            heavy.briefly(lambda function=function, argument=argument: function(argument), seconds=1000)


def test_measuring_stops_at_the_limit_however_often_a_value_is_repeated():
    assert 3_000_000 < jsontext.size(["x" * 1_000_000] * 100_000, most=3_000_000) < 4_000_000


@pytest.mark.parametrize("spelled", ["hunter2+secret", "hunter2%2Bsecret", "aHVudGVy\nMitzZWNyZXQ="])
def test_a_secret_is_found_and_hidden_wherever_a_slice_ends(monkeypatch, spelled):
    monkeypatch.setattr(hiding, "_SLICE", 16)
    hider = hiding.Hider()
    hider.add("hunter2+secret")
    for before in range(40):
        text = f"{'.' * before}{spelled} {spelled}."
        assert hider.found_in(text) == ["hunter2+secret"]
        assert hider.hide(text) == f"{'.' * before}[hidden] [hidden]."


@pytest.mark.parametrize(
    "source",
    ["sort(attribute='k')", "sort(true, attribute='k')", "groupby('k')", "map(attribute='k') | sort"],
)
def test_a_long_list_is_sorted_in_runs_as_it_would_be_at_once(monkeypatch, source):
    chance = random.Random(1)
    scope = {"vars": {"rows": [{"k": chance.choice("aAbBc"), "n": n} for n in range(100)]}}
    template = compile_value("${vars.rows | " + source + "}")
    at_once = template.render(scope)
    monkeypatch.setattr(lists, "_SORTED_AT_ONCE", 7)
    assert template.render(scope) == at_once
