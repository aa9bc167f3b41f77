import pytest

from relay.shared.workflow.collection_file import check_collection

FILE = "format: 1\ncollection: deliveries\nfields:\n  code: {type: text, unique: true}\n  due: date-time\n"


def test_a_collection_is_declared_by_its_fields():
    declared, problems = check_collection(FILE)
    fields = {name: (each.type, each.unique) for name, each in declared.fields.items()}
    assert (fields, problems) == ({"code": ("text", True), "due": ("datetime", False)}, [])


@pytest.mark.parametrize(
    ("sound", "broken", "line", "words"),
    [
        ("format: 1", 'format: "1"', 1, "Remove the quotes."),
        ("collection: deliveries\n", "", 1, "`collection` is missing"),
        ("deliveries", "our deliveries", 2, "letters, digits"),
        ("unique", "uniqe", 4, "Did you mean unique?"),
        ("date-time", "integr", 5, "'integer', 'decimal'"),
        ("due", "due date", 5, "A field's name"),
    ],
)
def test_a_mistake_in_a_collection_has_its_line_and_fix(sound, broken, line, words):
    declared, (problem,) = check_collection(FILE.replace(sound, broken))
    assert (declared, problem.line) == (None, line)
    assert words in str(problem)


@pytest.mark.parametrize("source", ["format: 1\nid: a\nfields: {}\nsteps: {}", "[", "- collection"])
def test_anything_else_is_left_to_the_workflow_check(source):
    assert check_collection(source) is None
