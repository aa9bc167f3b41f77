import pytest

from relay.shared.expressions import ExpressionError, Mode, compile_value


def render(source, mode=Mode.VALUE, **variables):
    return compile_value(f"${{{source}}}", mode).render({"vars": variables})


CONDITIONS = [
    "vars.a",
    "vars.a | default(true)",
    "not not vars.a",
    "vars.a and 'x'",
    "'x' and vars.a",
    "vars.a or []",
    "not (vars.a or '0') == false",
    "vars.a if true else true",
    "(true if vars.a else false)",
    "[vars.a] | select",
    "not [vars.a, true] | reject",
    "[{'a': vars.a}] | selectattr('a')",
    "not [{'a': vars.a}] | rejectattr('a')",
    "[{'a': vars.a}] | selectattr('a', 'eq', true)",
    "vars.a == true",
    "false != vars.a",
    "vars.a is true",
    "vars.a is not false",
]


@pytest.mark.parametrize("source", CONDITIONS)
def test_a_condition_reads_text_as_the_bool_filter_does(source):
    for text in ("false", "No", " OFF ", "0", "", " ", "true", "Yes", "on", "1"):
        assert render(source, Mode.CONDITION, a=text) is render("vars.a | bool", a=text), text


@pytest.mark.parametrize("text", ["none", "00", "0.0", "nope"])
def test_other_text_is_true(text):
    assert render("vars.a", Mode.CONDITION, a=text) is True


@pytest.mark.parametrize(
    "source", ["vars.a and vars.b", "vars.a or vars.b", "not vars.a or (vars.b and true)"]
)
def test_logic_on_text_that_is_stored_for_later_is_still_right(source):
    for a in ("no", "yes", "0", "false", True):
        for b in ("off", "true", True, False):
            flags = {"a": render("vars.a | bool", a=a), "b": render("vars.a | bool", a=b)}
            assert render(f"({source}) | bool", a=a, b=b) is render(source, **flags), (a, b)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("vars.language or 'en'", "no"),
        ("vars.language or vars.missing", "no"),
        ("vars.language if vars.language else 'en'", "no"),
        ("vars.language | default('en', true)", "no"),
        ("vars.take or '1'", "0"),
        ("vars.take and vars.take ~ '.wav'", "0.wav"),
        ("['reel', '', vars.take] | select | join('/')", "reel/0"),
        ("['1', '', vars.take] | select | join('_')", "1_0"),
        ("'' or '' or (vars.take and (vars.language or 'x') ~ '!')", "no!"),
        ("'a' or vars.missing", "a"),
        ("vars.take == 'no'", False),
        ("'live' if vars.language else 'draft'", "draft"),
    ],
)
def test_data_that_looks_like_a_no_keeps_its_value(source, expected):
    assert render(source, language="no", take="0") == expected


@pytest.mark.parametrize("source", ["'' or vars.missing", "'a' and vars.missing", "[{}] | selectattr('a')"])
def test_a_missing_operand_still_fails(source):
    with pytest.raises(ExpressionError) as caught:
        render(source)
    assert caught.value.kind == "missing_value"
