"""What is made from the declarations, and the workflows that the manual shows."""

import re
from functools import cache
from pathlib import Path

import jsonschema
import pytest

from relay.shared.workflow import reference
from relay.shared.workflow.check import check
from relay.shared.workflow.collection_file import check_collection
from relay.shared.workflow.load import load
from relay.shared.workflow.schema import workflow_schema
from tests.workflow.drafts import draft, log

ROOT = Path(__file__).parents[2]
FILES = {str(file.relative_to(ROOT)): file.read_text() for file in sorted(ROOT.glob("examples/**/*.yaml"))}
for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]):
    for index, shown in enumerate(
        re.findall(r"(?ms)^```yaml\n((?:#[^\n]*\n)*format: 1\n.*?)^```", page.read_text())
    ):
        FILES[f"{page.name} {index + 1}"] = shown


@cache
def validator():
    return jsonschema.Draft202012Validator(workflow_schema())


def test_the_step_reference_is_current():
    is_current = (ROOT / "docs/steps.md").read_text() == reference.markdown()
    assert is_current, "Run: python -m relay.shared.workflow.reference > docs/steps.md"


@pytest.mark.parametrize("name", FILES)
def test_every_example_and_every_file_in_the_manual_passes_the_check_and_the_schema(name):
    if collection := check_collection(FILES[name]):
        assert collection.problems == []
    else:
        assert [str(each) for each in check(FILES[name]).problems if each.blocking] == []
        validator().validate(load(FILES[name]).data)


@pytest.mark.parametrize(
    "steps",
    [
        "a: {type: lgo}",
        "a: {type: log}",
        "a: {type: log, with: {message: x, levle: info}}",
        "a: {type: log, with: {message: x, level: loud}}",
        f"a: {log(next='{sucess: a}')}",
        f"A: {log()}",
    ],
)
def test_the_schema_refuses_the_usual_slips(steps):
    assert not validator().is_valid(load(draft(steps)).data)
