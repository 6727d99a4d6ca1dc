"""Exact ways to split whole grains of one resource. Of equal claims, the earlier in the list wins."""

from collections.abc import Sequence


def in_proportion(amount: int, weights: Sequence[int], held: Sequence[int]) -> list[int]:
    """Split `amount` by weight, giving each its exact part rounded up or down.

    An odd grain goes to whoever holds it, then to whoever came closest to it.
    """
    total = sum(weights)
    exact = [divmod(amount * weight, total) for weight in weights]
    parts = [part for part, _ in exact]
    if odd := amount - sum(parts):
        line = sorted((held[i] <= part, -rest, i) for i, (part, rest) in enumerate(exact) if rest)
        for _, _, i in line[:odd]:
            parts[i] += 1
    return parts


def level_up(
    amount: int, low: Sequence[int], high: Sequence[int], weights: Sequence[int], held: Sequence[int]
) -> list[int]:
    """Raise parts from `low` towards `high`, the lowest for its weight first, until they sum to `amount`.

    `amount` lies between the sum of `low` and the sum of `high`, and the weights are positive.
    """
    # Each part starts to rise at the level low/weight and stops at high/weight. Scaled by the
    # square of the largest weight, those fractions sort exactly as integers.
    scale = max(weights) ** 2
    turns = []
    for i, weight in enumerate(weights):
        if low[i] < high[i]:
            turns.append((low[i] * scale // weight, i, low[i]))
            turns.append((high[i] * scale // weight, i, high[i]))
    turns.sort()

    parts, rising = list(low), set[int]()
    rest, rising_weight = amount - sum(low), 0
    for _, i, value in turns:
        if value * rising_weight >= rest * weights[i]:
            break
        if i in rising:
            rising.remove(i)
            parts[i] = value
            rest, rising_weight = rest - value, rising_weight - weights[i]
        else:
            rising.add(i)
            rest, rising_weight = rest + value, rising_weight + weights[i]

    order = sorted(rising)
    split = in_proportion(rest, [weights[i] for i in order], [held[i] for i in order])
    for i, part in zip(order, split):
        parts[i] = part
    return parts
