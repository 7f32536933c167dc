"""A first, linear solution for every photo's position, heading and height above the ground.

A photo puts what it sees at `position + spread * offset`, all complex numbers. The length of
`spread` is its height and the angle corrects its heading, so a heading that is wrong by half a turn
costs the solver no more than one that is right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from pipeline.arrays import Floats, Ints
from pipeline.geometry.matching import Link

_ROUNDS = 8
_LINK_SIGMA = 0.02  # in heights
_LOOSEST_LINK_SIGMA = 0.1
_WORST_LINK = 0.2
_USUAL_HEIGHT_M = 40.0


@dataclass(frozen=True)
class Layout:
    positions: Floats
    turns_rad: Floats  # anticlockwise from the tagged heading
    drops_m: Floats
    links: list[Link]  # those that agree with the rest


def lay_out(
    links: Sequence[Link], positions: Floats, sigmas_m: Floats, drops_m: Floats, has_yaw: Floats
) -> Layout:
    """`drops_m` is NaN where the height is not known."""
    count, tagged = len(positions), positions @ np.array([1, 1j])
    origin = tagged.mean()
    ends = np.repeat([(one.first, one.second) for one in links], 2, axis=0)
    anchors = np.concatenate([one.anchors.T for one in links])
    rows = np.repeat(np.arange(len(ends)), 4)
    values = np.column_stack([np.ones(ends.shape), anchors]) * (1, -1, 1, -1)
    shared = sparse.csr_array(
        (values.ravel(), (rows, np.hstack([ends, ends + count]).ravel())), (len(ends), 2 * count)
    )
    guesses = np.nan_to_num(drops_m, nan=_USUAL_HEIGHT_M)
    priors = np.r_[tagged - origin, guesses]
    vagueness = np.where(np.isfinite(drops_m) & (has_yaw > 0), 0.5, 10)
    prior_sigmas = np.r_[np.maximum(sigmas_m, 0.3), vagueness * guesses]
    heights, prior_weights, link_weights = guesses, np.ones(2 * count), np.ones(len(ends))
    link_sigma = _LINK_SIGMA
    graph = sparse.coo_array((np.ones(len(ends)), ends.T), (count, count))
    blocks = connected_components(graph, directed=False)[1]
    for _ in range(_ROUNDS):
        scale = heights[ends].mean(1)
        pulls = sparse.diags_array(link_weights / (link_sigma * scale) ** 2)
        holds = prior_weights / prior_sigmas**2
        normal = shared.conj().T @ pulls @ shared + sparse.diags_array(holds)
        solution = _at_full_size(spsolve(normal.tocsc(), holds * priors), priors, holds, blocks)
        heights = np.maximum(np.abs(solution[count:]), 0.25 * guesses)
        misfits = np.repeat(np.abs(shared @ solution).reshape(-1, 2).max(1), 2) / scale
        # Wrong tilts make all the links disagree, which is no reason to doubt all the tags.
        link_sigma = np.clip(np.quantile(misfits, 0.75), _LINK_SIGMA, _LOOSEST_LINK_SIGMA)
        link_weights = 1 / (1 + (misfits / (3 * link_sigma)) ** 2)
        misses = np.abs(solution - priors) / prior_sigmas
        prior_weights = 1 / (1 + (misses / max(2, 3 * np.median(misses[:count]))) ** 2)
    places, spreads = solution[:count] + origin, solution[count:]
    worst = max(_WORST_LINK, 4 * link_sigma)
    kept = [one for one, misfit in zip(links, misfits[::2], strict=True) if misfit < worst]
    return Layout(np.c_[places.real, places.imag], np.angle(spreads), np.abs(spreads), kept)


def _at_full_size(solution: Floats, priors: Floats, holds: Floats, blocks: Ints) -> Floats:
    """Links that disagree are best met by shrinking a block. This scales it back to its tags."""
    count, both = len(blocks), np.tile(blocks, 2)

    def about_middle(values: Floats) -> Floats:
        pulls = (holds * values)[:count]
        middles = np.bincount(blocks, pulls.real) + 1j * np.bincount(blocks, pulls.imag)
        middles /= np.bincount(blocks, holds[:count])
        return np.concatenate([values[:count] - middles[blocks], values[count:]])

    ours, tags = about_middle(solution), about_middle(priors)
    along = np.bincount(both, holds * (ours.conj() * tags).real)
    zooms = np.maximum(along / np.bincount(both, holds * np.abs(ours) ** 2), 1)
    return np.asarray(solution + (zooms[both] - 1) * ours)
