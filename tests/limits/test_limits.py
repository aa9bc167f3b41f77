"""Each stated limit, tried just under and far over on a node process whose memory and time are capped."""

import pytest

from tests.limits import cases
from tests.limits.bench import Refused
from tests.limits.table import CASES, IN_FULL, names

assert cases
pytestmark = [pytest.mark.timeout(3600)] if IN_FULL else []


def tried(side):
    return [
        pytest.param(case, id=f"{case.attempt.__name__}-{getattr(case, side)}")
        for case in CASES
        if getattr(case, side) is not None and (IN_FULL or side not in case.slow)
    ]


@pytest.mark.parametrize("case", tried("under"))
async def test_an_input_just_under_a_limit_works(node, bench, case):
    with node.capped(case.seconds[0], case.mebibytes[0]) as spent:
        kept = await case.attempt(bench, case.under)
    print(spent)
    assert kept == (None if case.keeps is None else case.under)


@pytest.mark.parametrize("case", tried("over"))
async def test_an_input_far_over_a_limit_is_cut_or_quickly_refused_by_name(node, bench, case):
    with node.capped(case.seconds[1], case.mebibytes[1]) as spent:
        if case.keeps is not None:
            assert case.keeps <= await case.attempt(bench, case.over) <= case.under + 1
        else:
            with pytest.raises(Refused) as refusal:
                await case.attempt(bench, case.over)
            message = str(refusal.value)
            assert names(message, case.says or case.figure), message[:1000]
            assert len(message) < 3000, "It repeats the input."
    print(spent)
