"""Joins the sightings of litter that moves at a steady pace, as it does on water."""

from functools import partial

import numpy as np

from pipeline.analysis.grouping import GATE, Cost, agglomerate, kept_where
from pipeline.analysis.rays import LOOSE, Rays
from pipeline.arrays import Bools, Floats, Ints, group_means, group_sums

_SPEED_SIGMA_M_S = 0.3
_WOBBLE_M = 0.1
_LONGEST_M = 20.0
_BRIEF_S = 8.0


def joined_by_drift(rays: Rays, groups: Ints) -> tuple[Ints, Bools]:
    """Also says of each group whether it drifts. On land, that takes more to believe."""
    afloat = ~rays.survey.is_steady(group_means(groups, rays.points))
    off_the_ground = rays.above_ground(groups)[1] != 0
    loose = afloat | rays.seldom_seen(groups) & (off_the_ground | (np.bincount(groups) <= 2))
    timed = np.isfinite(group_means(groups, rays.survey.seconds[rays.photo]))
    joined = agglomerate(groups, rays.photo, partial(_tracks, rays), (loose & timed)[groups], 24)
    parts = np.bincount(joined[np.unique(groups, return_index=True)[1]])
    # Any two false alarms make a track. A true one is seen in most photos that could show it.
    seen_enough = ~rays.seldom_seen(joined)
    views, seconds = np.bincount(joined), rays.survey.seconds[rays.photo]
    brief = group_means(joined, abs(seconds - group_means(joined, seconds)[joined])) < _BRIEF_S / 2
    believed = np.where(
        group_means(joined, afloat[groups]) >= 0.5,
        (parts >= 2) & ((views >= 3) | seen_enough & brief),
        (parts >= 3) & seen_enough,
    )
    kept = kept_where(believed, joined, groups)
    return kept, group_means(kept, believed[joined]) > 0


def _tracks(rays: Rays, groups: Ints) -> tuple[Floats, Cost]:
    """Fits a place and a velocity to each group, and asks whether one group foretells another."""
    xy, seconds = rays.points[:, :2], rays.survey.seconds[rays.photo]
    places, times = group_means(groups, xy), group_means(groups, seconds)
    noise = group_means(groups, rays.variances_m2(LOOSE)) + _WOBBLE_M**2
    lags = seconds - times[groups]
    spreads = 1 / (np.bincount(groups, lags**2) / noise + _SPEED_SIGMA_M_S**-2)
    moves = group_sums(groups, (xy - places[groups]) * lags[:, None])
    speeds = moves * (spreads / noise)[:, None]
    blocks = rays.block_of(groups)

    def cost(a: Ints, b: Ints) -> Floats:
        spread = 1 / (1 / spreads[a] + 1 / spreads[b] - _SPEED_SIGMA_M_S**-2)
        speed = (speeds[a] / spreads[a, None] + speeds[b] / spreads[b, None]) * spread[:, None]
        lapse, gaps = times[b] - times[a], places[b] - places[a]
        variance = noise[a] + noise[b] + spread * lapse**2
        squares = ((gaps - speed * lapse[:, None]) ** 2).sum(1) / variance
        squares += ((speeds[a] - speeds[b]) ** 2).sum(1) / (spreads[a] + spreads[b])
        # The vaguer a forecast, the less it means when it comes true.
        squares += 2 * np.log(variance / (noise[a] + noise[b])) + rays.unlikeness(groups, a, b)
        near = (np.hypot(*gaps.T) < _LONGEST_M) & (blocks[a] == blocks[b])
        return np.where(near & (squares < GATE), squares, np.inf)

    return rays.apart_by_block(groups, places), cost
