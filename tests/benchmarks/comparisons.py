"""How often `step.compare` finds a difference that is not there, and one that is."""

import sys

from simulated import EQUAL, UNEQUAL

N_TRIALS = 1000
N_RESAMPLES = 2000
MOST_FALSE = 0.06
FEWEST_TRUE = 0.8


def is_met(name, sweep):
    shares = sweep.findings(N_TRIALS, N_RESAMPLES)
    met = min(shares) >= FEWEST_TRUE if sweep.gap else max(shares) <= MOST_FALSE
    target = f"at least {FEWEST_TRUE:.0%}" if sweep.gap else f"at most {MOST_FALSE:.0%}"
    print(
        f"{name}: findings in {shares[0]:.1%} by the verdicts, and {shares[1]:.1%} by the marks "
        f"({target}: {'met' if met else 'MISSED'})",
        flush=True,
    )
    return met


if __name__ == "__main__":
    outcomes = [is_met(name, sweep) for name, sweep in (EQUAL | UNEQUAL).items()]
    sys.exit(not all(outcomes))
