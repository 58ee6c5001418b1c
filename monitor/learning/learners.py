"""The score and the update rules of every learner, for the daemon and for `monitor train`.

All learners are one model, with no hidden units unless it is `kernel` or `mlp`:

    score = bias + Σ weight·x + Σ output·unit(offset + Σ link·x / √n)

Its parameters are one flat vector: a header, the hidden units' outputs and offsets, and then a
block for each feature. A learner's *state* is two such vectors. Row 1 follows the update rule.
Row 0 is what scores: a running average of row 1 or, for rules that do not average, a copy.
"""

from math import copysign, cos, exp, isnan, sqrt, tanh

from monitor.compiled import Floats, Ints, jit

CLASSIC, STEP, AVERAGED, PASSIVE_AGGRESSIVE, LOGISTIC, KERNEL, MLP = range(7)

KIND, UNITS, RATE, STEPS, BIAS, HEADER = range(6)
"""Places in the header, and its length."""
WEIGHT, CENTER, SCALE, LINKS = range(4)
"""Places in a feature's block. The learner sees (value − center) × scale."""

LARGEST_INPUT = 1e30
"""Inputs are clipped here, so that no product or sum of them overflows."""
_JUST_ABOVE_ZERO = 1e-300


@jit
def block(params: Floats, row: int) -> int:
    """Where a feature's block starts."""
    units = int(params[UNITS])
    # The mask tells the compiler that the place is not negative, which spares a test at each use.
    return (HEADER + 2 * units + row * (LINKS + units)) & 0x7FFFFFFF


@jit
def _input(params: Floats, at: int, value: float) -> float:
    scaled: float = (value - params[at + CENTER]) * params[at + SCALE]
    if abs(scaled) <= LARGEST_INPUT:
        return scaled
    return 0.0 if isnan(scaled) else copysign(LARGEST_INPUT, scaled)


@jit
def _unit(params: Floats, rows: Ints, x: Floats, n: int, unit: int) -> float:
    total = 0.0
    for j in range(n):
        at = block(params, rows[j])
        total += params[at + LINKS + unit] * _input(params, at, x[j])
    total = total / sqrt(max(n, 1)) + params[HEADER + int(params[UNITS]) + unit]
    return cos(total) if params[KIND] == KERNEL else tanh(total)


@jit
def score(params: Floats, rows: Ints, x: Floats, n: int) -> float:
    """Above zero means alarm. x[j] is the value of the feature rows[j], for j below n."""
    total = 0.0
    for j in range(n):
        at = block(params, rows[j])
        total += params[at + WEIGHT] * _input(params, at, x[j])
    total += params[BIAS]
    for unit in range(int(params[UNITS])):
        total += params[HEADER + unit] * _unit(params, rows, x, n, unit)
    # `step` outputs 1 at exactly zero; this spares every caller a second convention.
    return _JUST_ABOVE_ZERO if total == 0 and params[KIND] == STEP else total


@jit
def _push(live: Floats, rows: Ints, x: Floats, n: int, margin: float) -> float:
    """How far the rule moves the weights toward the label, as a multiple of x."""
    kind = live[KIND]
    rate: float = live[RATE]
    if kind in (CLASSIC, STEP):
        return rate if margin <= 0 else 0.0
    if kind in (AVERAGED, KERNEL):
        return rate if margin < 1 else 0.0
    if kind == PASSIVE_AGGRESSIVE:
        length = 1.0
        for j in range(n):
            length += _input(live, block(live, rows[j]), x[j]) ** 2
        return min(rate, max(0.0, 1 - margin) / length)
    if kind == LOGISTIC:
        # A constant step would leave the average, and so its probabilities, biased.
        rate /= sqrt(1 + live[STEPS] / 100)
    return rate / (1 + exp(min(margin, 700.0)))


@jit
def _move(live: Floats, rows: Ints, x: Floats, n: int, step: float) -> None:
    units = int(live[UNITS])
    for unit in range(units):
        activity = _unit(live, rows, x, n, unit)
        if live[KIND] == MLP:
            back = step * live[HEADER + unit] * (1 - activity * activity)
            live[HEADER + units + unit] += back
            for j in range(n):
                at = block(live, rows[j])
                live[at + LINKS + unit] += back * _input(live, at, x[j])
        live[HEADER + unit] += step * activity * 4 / sqrt(units)
    for j in range(n):
        at = block(live, rows[j])
        live[at + WEIGHT] += step * _input(live, at, x[j])
    live[BIAS] += step


@jit
def learn(params: Floats, live: Floats, rows: Ints, x: Floats, n: int, y: float) -> float:
    """Take one step on a state's two rows. Returns the margin that the rule saw before it."""
    margin = y * score(live, rows, x, n)
    push = _push(live, rows, x, n, margin)
    if push > 0:
        _move(live, rows, x, n, y * push)
    live[STEPS] += 1
    if live[KIND] not in (CLASSIC, STEP, PASSIVE_AGGRESSIVE):
        # Later steps weigh more than in a plain mean, so a poor start is soon forgotten.
        share = 4 / (live[STEPS] + 3)
        for i in range(BIAS, len(live)):
            params[i] += share * (live[i] - params[i])
    elif push > 0:
        for i in range(BIAS, len(live)):
            params[i] = live[i]
    return margin
