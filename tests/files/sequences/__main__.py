import argparse
import sys

import uvloop

from tests.files import sequences
from tests.files.sequences.run import Result, run

AT_ONCE = 125


async def main():
    parser = argparse.ArgumentParser(description=sequences.__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="a sequence's number is its seed")
    parser.add_argument("--without", choices=["same-file-check", "last-look"], default="")
    arguments = parser.parse_args()
    numbers, total = range(arguments.first, arguments.first + arguments.count), Result()
    for start in range(0, len(numbers), AT_ONCE):
        result = await run(batch := numbers[start : start + AT_ONCE], without=arguments.without)
        print(*result.faults, f"{batch[0]} to {batch[-1]}: {len(result.faults)} faults", sep="\n", flush=True)
        total.faults += result.faults
        total.seen += result.seen
    print(*(f"{count:7,}  {what}" for what, count in sorted(total.seen.items())), sep="\n")
    print(f"{len(numbers):,} sequences, {len(total.faults)} faults")
    return bool(total.faults)


sys.exit(uvloop.run(main()))
