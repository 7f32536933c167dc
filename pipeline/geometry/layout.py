"""A first, linear solution for every photo's position, heading and height above the ground.

A photo puts what it sees at `position + spread * offset`, all complex numbers. The length of
`spread` is its height and the angle corrects its heading, so a heading that is wrong by half a turn
costs the solver no more than one that is right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from pipeline.arrays import Floats
from pipeline.geometry.matching import Link

_ROUNDS = 8
_LINK_SIGMA = 0.02  # in heights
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
    for _ in range(_ROUNDS):
        scale = heights[ends].mean(1)
        pulls = sparse.diags_array(link_weights / (_LINK_SIGMA * scale) ** 2)
        holds = prior_weights / prior_sigmas**2
        normal = shared.conj().T @ pulls @ shared + sparse.diags_array(holds)
        solution = spsolve(normal.tocsc(), holds * priors)
        heights = np.maximum(np.abs(solution[count:]), 0.25 * guesses)
        misfits = np.repeat(np.abs(shared @ solution).reshape(-1, 2).max(1), 2) / scale
        link_weights = 1 / (1 + (misfits / (3 * _LINK_SIGMA)) ** 2)
        prior_weights = 1 / (1 + (np.abs(solution - priors) / prior_sigmas / 2) ** 2)
    places, spreads = solution[:count] + origin, solution[count:]
    kept = [one for one, misfit in zip(links, misfits[::2], strict=True) if misfit < _WORST_LINK]
    return Layout(np.c_[places.real, places.imag], np.angle(spreads), np.abs(spreads), kept)
