"""Holds docs/limits.md and the table of cases together."""

import ast
import re
from pathlib import Path

import pytest

from tests.limits import cases
from tests.limits.table import CASES, names

assert cases
ROOT = Path(__file__).parents[2]
CALLERS = "gateway/test_slow_callers.py"
# Tests of other subjects that try a row's limit, some of them with the limit lowered.
ELSEWHERE = {
    "A request's headers": [(CALLERS, "headers_are_taken_up_to_64_kib")],
    "The time for headers to arrive": [(CALLERS, "a_caller_who_stalls_anywhere")],
    "The time for a request's body to arrive": [("gateway/test_http.py", "a_body_that_never_comes")],
    "Requests sent ahead of their answers": [(CALLERS, "a_large_body_in_small_chunks_and_32_requests")],
    "Connections to one listener": [(CALLERS, "idle_callers_at_the_cap"), (CALLERS, "grpc_ports_have_a_cap")],
    "Wrong passwords in five minutes": [
        ("gateway/test_access.py", "five_wrong_passwords"),
        ("gateway/test_sign_in_floods.py", "behind_a_trusted_proxy_only"),
    ],
    "Sign-ins that wait at one gateway": [("gateway/test_sign_in_floods.py", "sign_ins_beyond_those")],
    "Step runs in one job, outside loops": [("core/test_job_control.py", "a_cycle_stops_at_the_limit")],
    "A step's settings, worked out": [("core/test_job_values.py", "settings_that_repeat_a_large_value")],
    "The values that a job holds at a time": [("core/test_job_values.py", "a_job_just_under_the_limit")],
    "Requests in a webhook's feed": [("hooks/test_webhooks.py", "the_feed_keeps_the_latest_100")],
    "News in one job of `trigger.event`": [("trigger/sources/test_alerts.py", "a_burst_of_failures")],
    "Host names being looked up": [("connectors/test_sick_neighbours.py", "look_ups_under_way_have_a_limit")],
    "Calls on a mount that has not answered": [
        ("files/test_access.py", "of_many_calls_on_a_frozen_share"),
        ("files/test_access.py", "calls_that_stay_stuck"),
    ],
}


def rows():
    """Each row's limit, by what it limits."""
    found = re.findall(r"^\| (.+?) \| (.+?) \|.*\|$", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    return {what: limit for what, limit in found if what != "What"}


def test_every_stated_limit_has_a_case_that_runs_by_default_and_every_case_is_stated():
    by_default = [
        {case.row for case in CASES if getattr(case, side) is not None and side not in case.slow}
        for side in ("under", "over")
    ]
    assert rows().keys() == (by_default[0] & by_default[1]) | ELSEWHERE.keys()
    assert {case.row for case in CASES} <= rows().keys()


def test_the_manual_gives_the_figures_that_the_cases_try():
    stated = rows()
    assert [(case.row, case.figure) for case in CASES if not names(stated[case.row], case.figure)] == []


@pytest.mark.parametrize(("file", "start"), [each for tests in ELSEWHERE.values() for each in tests])
def test_a_test_that_stands_for_a_case_exists(file, start):
    module = ast.parse((ROOT / "tests" / file).read_text())
    assert any(getattr(part, "name", "").startswith(f"test_{start}") for part in module.body)
