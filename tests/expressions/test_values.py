import json
import posixpath
import subprocess
import sys
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared.expressions import ExpressionError, Mode, compile_value

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)

LONG_ID = 9007199254740993123
SCOPE = {
    "trigger": {
        "name": "A001.MOV",
        "payload": {"id": LONG_ID, "ids": [4, 5], "items": "kept", "none": None, "ok": True, "404": "gone"},
        "query": {"id": "from the query", "page": "2"},
    },
    "steps": {"clip": {"fields": {"shot.type": "wide"}, "checksum": "abc"}},
    "_storages": [{"name": "media", "path": "/media", "aliases": {}}],
}
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
awkward = st.lists(
    st.sampled_from([*"./\\?#&=%@: é\n\"'", "..", "a", "${job.id}", "{{7*7}}"]), max_size=6
).map("".join)


def render(value, mode=Mode.VALUE, **variables):
    return compile_value(value, mode).render({**SCOPE, "vars": variables})


def refusal(value, mode=Mode.VALUE, **variables):
    with pytest.raises(ExpressionError) as caught:
        render(value, mode, **variables)
    return caught.value


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${trigger.payload.id}", LONG_ID),
        ("${ trigger.payload.ids }", [4, 5]),
        ("${trigger.payload.none}", None),
        ("${trigger.payload.ids.1}", 5),
        ("${trigger.payload.ids[-1] * 2}", 10),
        ("${trigger.payload.404}", "gone"),
        ("${steps.clip.fields['shot.type']}", "wide"),
        ("${trigger.payload.items}", "kept"),
        ("${trigger.payload.items | upper}", "KEPT"),
        ("${trigger.payload.id} ${trigger.payload.ok}", f"{LONG_ID} true"),
        ("${'ok: ' ~ trigger.payload.ok}", "ok: true"),
        ("${trigger.payload.none == null}", True),
        ("${ {'a': '}', 1: [trigger.name]} }", {"a": "}", "1": ["A001.MOV"]}),
        ("$${job.id} costs $5 {{ 7*7 }}", "${job.id} costs $5 {{ 7*7 }}"),
        ("${trigger.name.split('.')[0].lower()}", "a001"),
        ({"${trigger.name}": ["${trigger.payload.ok}", 1]}, {"A001.MOV": [True, 1]}),
    ],
)
def test_a_setting_gives_its_value(written, expected):
    assert render(written) == expected


@pytest.mark.parametrize("name", ["keys", "values", "get", "__class__"])
def test_a_key_is_data_and_never_a_method(name):
    for written in (f"${{steps.clip.{name}}}", f"${{(steps.clip | default(1)).{name}}}"):
        assert refusal(written).kind == "missing_value"


@pytest.mark.parametrize("reference", ["trigger.payload.ids", "trigger.payload.none", "steps.clip"])
def test_an_object_list_or_null_is_not_text(reference):
    for error in (
        refusal(f"is ${{{reference}}}"),
        refusal(f"${{{reference}}}", Mode.TEXT),
        refusal(f"${{{reference} | lower}}"),
        refusal(f"${{'is ' ~ {reference}}}"),
    ):
        assert reference in str(error) and "| tojson" in str(error)


def test_a_text_setting_spells_out_numbers_and_booleans():
    assert render(["sleep", 5, True, "${trigger.payload.id}"], Mode.TEXT) == [
        "sleep",
        "5",
        "true",
        str(LONG_ID),
    ]


@pytest.mark.parametrize(
    "written",
    [
        "${R}",
        "a ${R}",
        "${R | lower}",
        "${[R]}",
        "${R is none}",
        "${R == 1}",
        "${1 if R else 2}",
        "${R | tojson}",
    ],
)
def test_a_missing_value_is_named_and_never_blank(written):
    error = refusal(written.replace("R", "steps.clip.cheksum"))
    assert error.kind == "missing_value"
    assert "steps.clip.cheksum" in error.message
    assert "steps.clip.checksum" in error.fix


@pytest.mark.parametrize(
    "source",
    ["[] | first", "[{}] | map(attribute='a')", "[{}] | join(attribute='a')", "'a' | regex_search('b')"],
)
def test_a_filter_that_finds_nothing_is_a_missing_value(source):
    assert refusal(f"${{{source}}}").kind == "missing_value"


def test_default_and_is_defined_cover_a_missing_value_at_any_depth():
    assert render("${steps.gone.a.0 | default('untitled')}") == "untitled"
    assert render("${([] | first).name | default('untitled')}") == "untitled"
    assert render("steps.gone.a is defined and steps.gone.a > 1", Mode.CONDITION) is False


def test_a_payload_field_comes_from_the_body_first_and_then_the_query():
    assert render("${trigger.payload.id} ${trigger.payload.page}") == f"{LONG_ID} 2"
    assert render("${trigger.payload[vars.key] | int}", key="page") == 2
    assert render("${trigger.payload}") == SCOPE["trigger"]["payload"]


def test_an_empty_body_has_no_fields_but_its_query_does():
    scope = {"trigger": {"query": {"page": "2"}}}
    assert compile_value("${trigger.payload.page}").render(scope) == "2"
    with pytest.raises(ExpressionError, match=r"no value for trigger\.payload\."):
        compile_value("${trigger.payload}").render(scope)


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("${trigger.name", "closing brace"),
        ("${'open}", "never closed"),
        ("${}", "empty"),
        ("${a.b | lowr}", "Did you mean lower?"),
        ("${a.b | strftime('%Y')}", "Did you mean date?"),
        ("${a.b | stem}", "Did you mean basename?"),
        ("${a.b && a.c}", "`and`"),
        ("${a.b = 1}", "=="),
        ("${a.b | replace('x')}", "wrong arguments"),
        ("${a.b | regex_search('(')}", "not a regular expression"),
        ("${a.keys()}", "value | keys"),
        ("${range(9)}", "cannot be called"),
        ("${_storages}", "no value called"),
        ("${ {% for x in y %} }", "not a valid expression"),
        ("${" + "(" * 500 + "1" + ")" * 500 + "}", "nests more than"),
    ],
)
def test_a_bad_expression_is_refused_when_it_is_compiled(written, advice):
    with pytest.raises(ExpressionError) as caught:
        compile_value({"list": [written]})
    assert (caught.value.kind, caught.value.location) == ("configuration", ("list", 0))
    assert advice in str(caught.value)


def test_a_template_lists_what_it_reads():
    template = compile_value(
        {
            "a": "${steps.x.sum} ${vars.y | default(item.name)}",
            "b": ["${vars.z[loop.index].w if vars.z is defined}"],
        }
    )
    assert {(str(each), each.guarded, each.location) for each in template.references} == {
        ("steps.x.sum", False, ("a",)),
        ("vars.y", True, ("a",)),
        ("item.name", False, ("a",)),
        ("vars.z", True, ("b", 0)),
        ("loop.index", False, ("b", 0)),
    }
    assert not template.constant
    assert compile_value({"a": ["$${x}", 1]}).constant
    assert compile_value("${x", Mode.RAW).render({}) == "${x"


def test_plain_paths_do_not_load_jinja():
    program = (
        "import sys; from relay.shared.expressions import compile_value;"
        "print(compile_value('${a.b.0}!').render({'a': {'b': [1]}}), 'jinja2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1!", "False"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (False, False),
        ("${trigger.payload.ids}", True),
        ("trigger.name | lower == 'a001.mov'\n", True),
        ("${trigger.payload.ids.0} > 4 or not ${trigger.payload.ok}", False),
    ],
)
def test_a_condition_gives_a_boolean(written, expected):
    assert render(written, Mode.CONDITION) is expected


def test_a_reference_inside_a_conditions_quotes_is_refused():
    assert "inside quotes" in str(refusal("'${trigger.name}' == 'a'", Mode.CONDITION))


@seeded
@given(json_values | awkward)
def test_expansion_happens_once_and_changes_nothing(value):
    assert render({"a": ["${vars.v}"]}, v=value) == {"a": [value]}
    assert render("${vars.v}", Mode.JSON, v=value) == value
    assert render("${vars.v | tojson | fromjson}", v=value) == value


@seeded
@given(json_values, st.text() | awkward)
def test_no_value_can_break_json_written_as_text(value, text):
    written = '{"bare": ${vars.v}, "in": "\\"${vars.t}\\" $${x}", "${vars.n}": ["${vars.n}", ${vars.n}]}'
    assert render(written, Mode.JSON, v=value, t=text, n=7) == {
        "bare": value,
        "in": f'"{text}" ${{x}}',
        "7": ["7", 7],
    }


@seeded
@given(json_values)
def test_json_text_without_references_is_just_parsed(value):
    assert render(json.dumps(value).replace("${", "$${"), Mode.JSON) == value


def test_broken_json_text_is_refused_and_plain_text_is_a_string():
    assert "not valid JSON" in str(refusal('{"a": ${vars.v} ${vars.v}}', Mode.JSON))
    assert render("hello ${trigger.name}", Mode.JSON) == "hello A001.MOV"


@seeded
@given(awkward)
def test_a_value_in_a_url_stays_one_segment_or_one_parameter(text):
    written = "${vars.base}/files/${vars.t}/x?name=${vars.t}"
    if text in (".", ".."):
        assert refusal(written, Mode.URL, base="https://a.example", t=text).kind == "invalid_request"
        return
    url = urlsplit(render(written, Mode.URL, base="https://a.example/", t=text))
    assert (url.netloc, url.fragment) == ("a.example", "")
    assert [unquote(segment) for segment in url.path.split("/")] == ["", "files", text, "x"]
    assert parse_qs(url.query, keep_blank_values=True) == {"name": [text]}


@pytest.mark.parametrize(
    "written",
    ["https://${vars.t}/x", "https://a.example${vars.t}", "${vars.base}${vars.t}", "http://a:${vars.t}/"],
)
def test_only_a_reference_at_the_very_start_may_supply_the_host(written):
    assert "very start" in str(refusal(written, Mode.URL, base="https://a.example", t=".b.example"))


def test_a_url_takes_a_port_a_name_that_is_not_utf8_and_text_encoded_already():
    url = render("http://a:${vars.p}/${vars.d | urlencode}/${vars.n}", Mode.URL, p=81, d="x y/z", n="\udce9")
    assert url == "http://a:81/x%20y/z/%E9"


@seeded
@given(awkward, awkward, st.sampled_from(["", "/", ".", "/."]))
def test_no_value_leads_a_path_out_of_its_fixed_folder(first, second, between):
    for start in ("/media/out/", "${vars.base}/"):
        try:
            path = render(
                f"{start}${{vars.a}}{between}${{vars.b}}", Mode.PATH, base="/media/out", a=first, b=second
            )
        except ExpressionError:
            assert ".." in (first + between + second).split("/")
        else:
            assert (posixpath.normpath(path) + "/").startswith("/media/out/")


def test_an_author_may_climb_and_leave_a_subfolder_blank():
    assert render("${vars.a}/../done/${vars.b}/", Mode.PATH, a="/media/in", b="") == "/media/in/../done//"


def test_a_blank_value_cannot_turn_a_path_into_the_root():
    assert "blank" in str(refusal("${vars.a}/x", Mode.PATH, a=""))


@pytest.mark.parametrize(
    "written", ["${trigger.payload.p}", "${trigger.payload.p | trim}/x", "${loop.value}"]
)
def test_a_path_from_a_payload_must_lie_in_a_storage(written):
    def path(sent):
        scope = {**SCOPE, "trigger": {"payload": {"p": sent}}, "loop": {"value": sent}}
        return compile_value(written, Mode.PATH).render(scope)

    assert path("/media/in/a.mov").startswith("/media/in/a.mov")
    for outside in ("/srv/a.mov", "/media2/a.mov", "/media/../srv/a.mov", "a.mov"):
        with pytest.raises(ExpressionError):
            path(outside)


def test_a_payload_may_choose_between_fixed_folders():
    assert render("${'/hd' if trigger.payload.ok else '/sd'}/a", Mode.PATH) == "/hd/a"


def test_one_reference_may_give_a_list_of_paths():
    assert render("${vars.to}", Mode.PATH, to=["/a/", "/b/"]) == ["/a/", "/b/"]
