"""Prints a benchmark's figures beside their targets, and remembers which were missed."""

missed = []


def show(name, figure, target=None, is_met=True):
    if not is_met:
        missed.append(name)
    verdict = "" if target is None else f"  [{target}: {'met' if is_met else 'MISSED'}]"
    print(f"  {name:<34}{figure}{verdict}", flush=True)
