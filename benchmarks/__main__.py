"""Runs the named benchmarks, or all of them, each in a process of its own."""

import argparse
import subprocess
import sys

BENCHMARKS = (
    "peers",
    "history",
    "growth",
    "flow",
    "watch",
    "copy",
    "iconik_transfer",
    "canvas",
    "scaling",
    "sickness",
    "soak",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--quick", action="store_true", help="small sizes, to see that they work")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {min(unknown)}")

missed = []
for name in arguments.names or BENCHMARKS:
    print(f"\n== {name}", flush=True)
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * arguments.quick]):
        missed.append(name)
sys.exit(f"\nFailed, or missed a target: {', '.join(missed)}" if missed else 0)
