"""A stand-in for CatDV Server's REST API. `python -m tests.simulators.catdv` runs one."""

from tests.simulators.catdv.simulator import API, CatdvSimulator

__all__ = ["API", "CatdvSimulator"]
