"""Speed ratios against tests/reference. `make bench` runs them."""


def report(name, plain, tuned, target=None):
    """Print the ratio of two times, and return whether it meets its target."""
    met = target is None or plain / tuned >= target
    verdict = f" (target {target}: {'met' if met else 'MISSED'})" if target else ""
    print(f"{name}: plain {plain:.1f} s, tuned {tuned:.2f} s, {plain / tuned:.1f} times{verdict}")
    return met
