"""Files whose shape makes them costly to read or write, though they pass no limit or are refused anyway."""

import asyncio

import pytest

from tests.files.bench import put
from tests.limits.bench import Refused, step
from tests.limits.table import MIB

LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
ENTITIES = f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a>&e12;</a>'
# A name, what makes the file, an expression of its data, and that expression's value.
READ = {
    "a long namespace over many names": (
        "a.xml",
        lambda: f'<a xmlns="{"u" * MIB}">{"".join(f"<b{n}/>" for n in range(20_000))}</a>',
        "DATA.a | length",
        20_000,
    ),
    "many values deep down": (
        "a.yaml",
        lambda: "[" * 99 + "1," * 500_000 + "7" + "]" * 99,
        "DATA" + ".0" * 98 + ".500000",
        7,
    ),
    "a large table": (
        "a.csv",
        lambda: "a,b\n" + "x,y\n" * 200_000,
        "[DATA | length, DATA[-1].b]",
        [200_000, "y"],
    ),
    "a large list": ("a.json", lambda: "[" + "12," * 1_000_000 + "7]", "DATA.1000000", 7),
}


@pytest.mark.parametrize("shape", READ)
async def test_a_file_is_read_in_proportion_to_its_size_while_webhooks_are_answered(node, bench, shape):
    name, content, result, expected = READ[shape]
    address, waits = await bench.webhook(), []
    with node.capped(seconds=40, mebibytes=350):
        reading = asyncio.create_task(bench.read(name, content(), result))
        while not reading.done():
            before = node.seconds()
            assert (await bench.post(address, "{}", None))["accepted"]
            waits.append(node.seconds() - before)
            await asyncio.wait([reading], timeout=0.1)
        assert await reading == expected
    assert max(waits) < 2, "The node worked for this many seconds before it answered."


async def test_a_fault_in_a_very_long_line_is_explained_quickly(node, bench):
    with node.capped(seconds=10, mebibytes=200), pytest.raises(Refused, match="not valid YAML"):
        await bench.read("a.yaml", "x: [a] ]" + ", a" * 500_000, "DATA")


async def test_entities_are_not_expanded_in_data(node, bench):
    with node.capped(seconds=10, mebibytes=200), pytest.raises(Refused, match="declares entities"):
        await bench.read("a.xml", ENTITIES, "DATA")


@pytest.mark.parametrize("content", [ENTITIES, "<a>" * 1_000_000], ids=["entities", "nesting"])
@pytest.mark.parametrize("name", ["ascmhl_chain.xml", "0001_A_2027-01-05_093000Z.mhl"])
async def test_a_hash_list_that_would_expand_is_damaged(node, bench, name, content):
    put(bench.folder / "A/a.mov", "a")
    await bench.run(step("mhl.create", source=f"{bench.folder}/A"))
    put(bench.folder / "A/ascmhl" / name, content)
    with (
        node.capped(seconds=10, mebibytes=200),
        pytest.raises(Refused, match=r"damaged: .*(amplification|depth)"),
    ):
        await bench.run(step("mhl.verify", source=f"{bench.folder}/A"))


async def test_a_long_list_is_written_as_yaml_in_little_memory(node, bench):
    action = step("file.write", to=f"{bench.folder}/a.yaml", data="${('a' * 100000) | list}")
    with node.capped(seconds=40, mebibytes=60):
        await bench.run(action)
    assert (bench.folder / "a.yaml").read_text() == '- "a"\n' * 100_000
