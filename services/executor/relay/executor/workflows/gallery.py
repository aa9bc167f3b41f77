"""What the editor offers to build with: the step types and the example workflows."""

import itertools
from functools import cache
from pathlib import Path

from relay.api.v1 import workflows_pb2 as api
from relay.shared import jsontext
from relay.shared.errors import ROUTABLE_KINDS
from relay.shared.steps.catalog import catalog
from relay.shared.workflow.check import check
from relay.shared.workflow.schema import outputs_schema, settings_schema

_PACKAGE = Path(__file__).parents[1]


@cache
def step_types() -> api.ListStepTypesResponse:
    declared = [
        api.StepType(
            name=each.name,
            title=each.title,
            description=each.description,
            group=each.group,
            role=each.role,
            settings_schema_json=jsontext.dumps(settings_schema(each)),
            outputs_schema_json=jsontext.dumps(outputs_schema(each)),
            outcomes=each.outcomes,
            system=each.system or "",
            nests=each.nests,
        )
        for each in catalog().values()
    ]
    return api.ListStepTypesResponse(step_types=declared, error_kinds=ROUTABLE_KINDS)


@cache
def examples() -> api.ListExamplesResponse:
    # A wheel carries them inside the package; a checkout has them at its top.
    folder = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[3] / "examples"
    found = []
    for file in sorted(folder.glob("*.yaml")):
        source = file.read_text(encoding="utf-8")
        if workflow := check(source).workflow:
            comment = itertools.takewhile(lambda line: line.startswith("# "), source.splitlines())
            found.append(
                api.Example(
                    id=workflow.id,
                    name=workflow.name or workflow.id,
                    description=" ".join(line[2:].strip() for line in comment),
                    source=source,
                    step_types=list(dict.fromkeys(step.type for _, step, _ in workflow.walk())),
                )
            )
    return api.ListExamplesResponse(examples=found)
