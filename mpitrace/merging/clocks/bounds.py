"""How far the chosen corrections can be from the truth."""

import numpy as np

from mpitrace.merging.clocks.brackets import Brackets
from mpitrace.merging.clocks.corrections import Correction, Domain
from mpitrace.merging.clocks.envelope import MAX_DRIFT_CHANGE_PER_NS
from mpitrace.merging.clocks.exits import SKEW_NS
from mpitrace.model.events import Floats, Integers


def bound_and_drift(brackets: Brackets, domain: int, chosen: Floats) -> tuple[int, float]:
    """How far the chosen readings can be from the truth, at worst; and their overall drift."""
    errors = np.maximum(brackets.latest[domain] - chosen, chosen - brackets.earliest[domain])
    # Between two knots the truth can bend away from a straight line.
    bends = MAX_DRIFT_CHANGE_PER_NS / 8 * np.diff(brackets.knots) ** 2
    worst = (np.maximum(errors[:-1], errors[1:]) + bends).max()
    since, weights = brackets.knots - brackets.knots.mean(), 1 / (np.abs(errors) + 1)
    since -= np.average(since, weights=weights**2)
    drift = (weights**2 * since) @ (brackets.knots - chosen) / (weights**2 @ since**2)
    return int(np.ceil(worst * 1.001)) + 1, float(drift)


def bound_pairs(
    domains: list[Domain],
    brackets: Brackets,
    chosen: Floats,
    nudged_ns: Integers,
    corrections: list[Correction],
) -> None:
    """Gives two clocks that exchange messages a bound of their own, where that is much tighter
    than the sum of their bounds to the reference."""
    bend_ns = MAX_DRIFT_CHANGE_PER_NS / 8 * np.diff(brackets.knots).max() ** 2
    limits = {(a, b): most for a, later in brackets.network.later.items() for b, most in later}
    for a, b in limits:
        own = [corrections[it].bound_ns or 0 for it in (a, b)]
        if a < b and (b, a) in limits and all(own) and sum(own) > SKEW_NS:
            slack_ns = max(
                (chosen[one] + limits[one, other](chosen[one]) - chosen[other]).max()
                for one, other in ((a, b), (b, a))
            )
            bound_ns = (
                int(1.001 * (slack_ns + bend_ns))
                + domains[a].resolution_ns
                + domains[b].resolution_ns
                + int(nudged_ns[a] + nudged_ns[b])
                + 2
            )
            if 2 * bound_ns < sum(own):
                corrections[a].pair_bounds_ns[b] = bound_ns
