import argparse
import contextlib
import threading

from tests.simulators.catdv import CatdvSimulator

parser = argparse.ArgumentParser(description="Run a stand-in CatDV server on loopback.")
parser.add_argument("--port", type=int, default=0, help="default: any free port")
parser.add_argument("--seats", type=int, default=2)
arguments = parser.parse_args()

with CatdvSimulator(port=arguments.port, seats=arguments.seats) as catdv:
    print(f"CatDV simulator at {catdv.url}, user {catdv.username}, password {catdv.password}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
