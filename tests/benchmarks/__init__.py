"""Speed ratios against tests/reference. `make bench` runs them."""

import time


def timed(work, *arguments):
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def report(name, plain, tuned, target=None, unit="s"):
    """Print the ratio of two costs, and return whether it meets its target."""
    met = target is None or plain / tuned >= target
    verdict = f" (target {target}: {'met' if met else 'MISSED'})" if target else ""
    costs = f"plain {plain:.4g} {unit}, tuned {tuned:.4g} {unit}"
    print(f"{name}: {costs}, {plain / tuned:.1f} times{verdict}", flush=True)
    return met
