from tests.limits.bench import step
from tests.limits.table import MIB, limit


@limit("An expression's length", "10,000", 10_000, MIB)
async def length(bench, characters):
    assert await bench.value(f"'{'a' * (characters - 11)}' | length") == characters - 11


@limit("Operations inside each other", "60", 59, 4000)
async def operations(bench, number):
    assert await bench.value("1" + "+1" * number) == number + 1


@limit("Operations inside each other", "60", 59, 4000)
async def brackets(bench, number):
    assert await bench.value("[" * (number - 1) + "7" + "]" * (number - 1) + " | length") == 1


@limit("What one setting builds", "64 MiB", 63 * MIB, 10**12)
async def text_built(bench, size):
    assert await bench.value("('a' * trigger.payload.n) | length", {"n": size}) == size


@limit("What one setting builds", "64 MiB", 5000, 500_000)
async def text_squared(bench, size):
    expression = "trigger.payload.x | replace('a', trigger.payload.x) | length"
    assert await bench.value(expression, {"x": "a" * size}) == size**2


@limit("Processor time for one setting", "2 seconds", 16, 200)
async def time_taken(bench, length):
    """Each further character about doubles the time."""
    expression = r"trigger.payload.x | regex_match('^(a|aa|a)+\1$')"
    assert await bench.value(expression, {"x": "a" * length + "!"}) is False


@limit("A number that is multiplied, divided or read from text", "10,000", 9990, 10**9)
async def digits_of_a_power(bench, digits):
    assert (
        await bench.value("(10 ** trigger.payload.n) | string | length", {"n": digits // 2})
        == digits // 2 + 1
    )


@limit("A number that is multiplied, divided or read from text", "10,000", 9990, 20_000)
async def digits_of_a_product(bench, digits):
    result = "(trigger.payload.x * 2) | string | length"
    assert await bench.deliver(f'{{"x": {"1" * digits}}}', result, None) == digits


@limit("A number that is multiplied, divided or read from text", "10,000", 10_000, 1_000_000)
async def digits_from_text(bench, digits):
    assert await bench.value("trigger.payload.x | int | string | length", {"x": "7" * digits}) == digits


@limit("A regular expression", "2,000", 2000, 1_000_000)
async def pattern_length(bench, length):
    payload = {"x": "".join(map(str, range(length)))[:length]}
    assert await bench.value("trigger.payload.x | regex_match(trigger.payload.x)", payload) is True


@limit("A regular expression", "100,000", 99_000, 10**9)
async def pattern_repeats(bench, times):
    payload = {"text": "a" * 99_000, "pattern": f"^a{{{times}}}$"}
    assert await bench.value("trigger.payload.text | regex_match(trigger.payload.pattern)", payload) is True


@limit("A path given to a filter", "32,768", 32_768, 1_000_000)
async def path_length(bench, length):
    assert await bench.value("trigger.payload.x | filename", {"x": "/a" * (length // 2)}) == "a"


@limit("A date format", "200", 200, 1_000_000)
async def date_format(bench, length):
    payload = {"x": "%Y" * (length // 2)}
    assert await bench.value("'2027-03-14' | date(trigger.payload.x)", payload) == "2027" * (length // 2)


@limit("Places for `round`", "100", 100, 10**9)
async def places(bench, number):
    assert await bench.value("2.5 | round(trigger.payload.n, 'ceil')", {"n": number}) == 2.5


@limit("The indent of `tojson`", "8", 8, 10**9)
async def indent(bench, spaces):
    assert await bench.value("[7] | tojson(trigger.payload.n)", {"n": spaces}) == f"[\n{' ' * 8}7\n]"


@limit("A name from `safe_name`", "255", 255, 1_000_000, keeps=255)
async def safe_name(bench, length):
    return len(await bench.value("trigger.payload.x | safe_name", {"x": "a" * length}))


@limit("Globs that a list's braces stand for", "1,000", 1000, 10**12)
async def globs(bench, number):
    for name in ("A1000.mov", "A1001.mov"):
        bench.file(name, "a")
    action = step("file.list", source=str(bench.folder), patterns=[f"A{{1..{number}}}.mov"])
    assert await bench.run(action, "steps.it.paths | map('filename')") == ["A1000.mov"]


@limit("A glob", "1,024", 1024, 1_000_000)
async def glob_length(bench, length):
    bench.file("A7.mov", "a")
    action = step("file.list", source=str(bench.folder), patterns=["A{1..9}.mov".rjust(length, "*")])
    assert await bench.run(action, "steps.it.paths | map('filename')") == ["A7.mov"]
