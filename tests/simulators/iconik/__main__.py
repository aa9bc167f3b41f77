"""Serves a simulated Iconik with sample content until interrupted."""

import argparse
import contextlib
import json
import signal

from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.samples import add_samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with IconikSimulator(port=parser.parse_args().port) as iconik, contextlib.suppress(KeyboardInterrupt):
        add_samples(iconik)
        print(json.dumps(iconik.credential), flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
