import pytest

from tests.files.sequences.run import run
from tests.harness.volumes import Unavailable


async def run_or_skip(*arguments, **options):
    try:
        return await run(*arguments, **options)
    except Unavailable as error:
        pytest.skip(str(error))


async def test_no_sequence_of_steps_kills_and_outside_changes_loses_a_content():
    result = await run_or_skip(range(50))
    assert not result.faults, "\n".join(result.faults)
    for event in ("move succeeded", "delete succeeded", "killed with a source aside", "changed meanwhile"):
        assert result.seen[event], result.seen


@pytest.mark.parametrize("safeguard", ["same-file-check", "last-look"])
async def test_the_sequences_lose_a_content_when_a_safeguard_is_taken_out(safeguard):
    result = await run_or_skip(range(50), kills=[False] * 12, without=safeguard)
    assert any(" lost " in fault for fault in result.faults), result.seen
