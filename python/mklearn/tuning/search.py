"""Which candidates a tuner tries on which folds. docs/architecture.md has the rules."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mklearn.tuning.candidates import Candidate
from mklearn.tuning.trials import TimeUpError, Trials

# With fewer rows, scores are too noisy to drop a candidate by; with fewer costs there is no path.
LEAST_ROWS, LEAST_STEPS = 250, 4
SCOUTED_ROWS, LEAST_SCOUTS = 550, 2  # validation rows and folds, on which the paths are climbed
FIRST_POWER = 0.0  # of ten, of the cost at which the first path starts
SAME_SCORE, SAME_OUTPUTS = 5e-4, 0.01  # relative changes that count as none
# After k of n folds, the best SURVIVOR_FACTOR * n / k candidates go on to the next.
SURVIVOR_FACTOR = 2.4
SCOUTING_SHARE = 0.65  # of the progress bar


def search(trials: Trials, n_rows: int) -> None:
    """Try candidates until the best is clear, or the time is up."""
    grid, folds = trials.grid, trials.folds
    order = sorted(range(len(folds)), key=lambda k: -round(math.log(len(folds[k].train)), 1))
    with suppress(TimeUpError):
        is_large = n_rows >= LEAST_ROWS and grid.n_steps >= LEAST_STEPS
        if grid.is_adaptive and is_large and trials.may_skip:
            sizes = np.cumsum([len(folds[k].validation) for k in order])
            n_scouts = max(int(np.searchsorted(sizes, SCOUTED_ROWS)) + 1, LEAST_SCOUTS)
            _scout(trials, order[:n_scouts])
            _race(trials, order, n_scouts)
        else:
            trials.run_all()
        while (beyond := _extension(trials, trials.best(), order)) is not None:
            trials.run([beyond], order)


def _scout(trials: Trials, folds: list[int]) -> None:
    """Climb each path that could win, from the cost that was best on the one before."""
    grid, power = trials.grid, FIRST_POWER
    firsts = [grid.candidates[path[0]] for path in grid.paths]
    between = _interior_paths(firsts)
    # The average is the cheapest. The first must be able to win, in case time runs out.
    firsts.sort(key=lambda c: (not c.is_requested, not c.is_average, c.path in between, -c.path))
    for count, first in enumerate(firsts):
        if first.path in between:
            leader = grid.candidates[trials.best()]
            if leader.path not in between[first.path]:
                continue
            power = leader.power
        start = min(grid.paths[first.path], key=lambda c: abs(grid.candidates[c].power - power))
        power = grid.candidates[_climb(trials, start, folds, patience=2 + 2 * (count == 0))].power
        trials.show(SCOUTING_SHARE * (count + 1) / len(firsts))


def _interior_paths(firsts: list[Candidate]) -> dict[int, tuple[int, int]]:
    """Return every second of the ℓp paths, in the order of p, with its two neighbours."""
    exponents = {first.path: first.p for first in firsts if first.is_requested and first.p}
    order = sorted(exponents, key=exponents.__getitem__)
    return {order[k]: (order[k - 1], order[k + 1]) for k in range(1, len(order) - 1, 2)}


def _climb(trials: Trials, start: int, folds: list[int], patience: int) -> int:
    """Search a path upwards in cost, and downwards if that found nothing. Return the best."""
    trials.run([start], folds)
    best = _walk(trials, start, 1, folds, patience)
    return _walk(trials, start, -1, folds, patience) if best == start else best


def _walk(trials: Trials, start: int, direction: int, folds: list[int], patience: int) -> int:
    """Try a path's candidates in one direction until patience runs out. Return the best."""
    last, best, strikes = start, start, 0
    while strikes < patience:
        path = trials.grid.path_of(start)
        place = path.index(last) + direction
        c = path[place] if 0 <= place < len(path) else _extension(trials, last, folds)
        if c is None:
            break
        trials.run([c], folds)
        if trials.ranked([best, c], folds)[0] == c:
            best, strikes = c, 0
        # A signal may need a high cost, so go on upwards while nothing beats a constant.
        elif direction < 0 or any(map(trials.beats_constant, trials.done)):
            strikes += _strikes(trials, c, best, folds)
        if direction > 0 and _is_saturated(trials, last, c):
            break
        last = c
    return best


def _strikes(trials: Trials, c: int, best: int, folds: list[int]) -> int:
    """Return how much patience candidate c uses up on a path whose leader is `best`.

    That is 2 if it is behind by a standard error, 1 if by less, and 0 for a tie.
    """
    own, theirs = trials.scores([c, best])[:, folds]
    deficits = (theirs - own)[~np.isnan(theirs - own)]
    if not (len(deficits) and deficits.any()):
        return 0
    is_clear = len(deficits) > 1 and deficits.mean() > deficits.std(ddof=1) / len(deficits) ** 0.5
    return 1 + bool(is_clear)


def _is_saturated(trials: Trials, lower: int, higher: int) -> bool:
    """Say whether a higher cost has stopped changing the model, as under a hard margin."""
    pairs = [(a, b) for k, a in trials.done[lower].items() if (b := trials.done[higher].get(k))]
    return all(
        abs(b.score - a.score) <= SAME_SCORE * abs(a.score)
        and np.abs(b.solution.outputs - a.solution.outputs).mean()
        <= SAME_OUTPUTS * a.solution.outputs.std()
        for a, b in pairs
    )


def _race(trials: Trials, order: list[int], n_scouts: int) -> None:
    """Score the leaders on the remaining folds, by successive elimination.

    The best learned kernel and the best average always stay in, for `comparison_`.
    """
    candidates, alive = trials.grid.candidates, list(trials.done)
    for count in range(n_scouts, len(order)):
        ranked = trials.ranked(alive, order[:count])
        sides = {candidates[c].is_average: c for c in reversed(ranked)}
        asked = [c for c in ranked if candidates[c].is_requested]
        alive = list(
            dict.fromkeys([*asked[: round(SURVIVOR_FACTOR * len(order) / count)], *sides.values()])
        )
        trials.run(alive, [order[count]])
        trials.show(1 - (1 - SCOUTING_SHARE) * (len(order) - count - 1) / (len(order) - n_scouts))


def _extension(trials: Trials, c: int, folds: Sequence[int]) -> int | None:
    """Return a new candidate past the end of its path, if c is there and beats its neighbour."""
    path = trials.grid.path_of(c)
    if len(path) < 2 or c not in (path[0], path[-1]):
        return None
    own, neighbour = trials.scores([c, path[1] if c == path[0] else path[-2]])[:, folds]
    is_higher = c == path[-1]
    if not np.nansum(own - neighbour) > 0 or (is_higher and _is_saturated(trials, path[-2], c)):
        return None
    return trials.grid.extend(c, 1 if is_higher else -1)
