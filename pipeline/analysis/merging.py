"""Decides which sightings are of one thing. docs/counting.md gives the reasons for each step."""

from dataclasses import dataclass

import numpy as np

from pipeline.analysis.blocks import Placed, joined_across_blocks, shares_of
from pipeline.analysis.coverage import Coverage
from pipeline.analysis.drift import joined_by_drift
from pipeline.analysis.meeting import joined_off_the_ground, joined_on_the_ground
from pipeline.analysis.rays import Rays
from pipeline.analysis.sightings import Sightings
from pipeline.arrays import Bools, Floats, Ints, group_means
from pipeline.geometry.survey import Survey


@dataclass(frozen=True)
class Things:
    """`of` has a row for each sighting, and the rest a row for each thing."""

    of: Ints
    points: Floats
    sigma_m: Floats  # along each axis
    above_ground_m: Floats  # by which it surely stands above the ground
    in_view: Ints  # photos that had it in plain view
    drifting: Bools


def merge(sightings: Sightings, survey: Survey, coverage: Coverage) -> Things:
    if not len(sightings):
        nothing = np.empty(0, int)
        return Things(nothing, np.empty((0, 3)), np.empty(0), np.empty(0), nothing, nothing > 0)
    rays = Rays(sightings, survey, coverage)
    groups, drifting = joined_by_drift(
        rays, joined_off_the_ground(rays, joined_on_the_ground(rays))
    )
    points, heights_m, own_m = _positions(rays, groups, drifting)
    sigmas_m = np.hypot(own_m, group_means(groups, survey.sigma_m[sightings.photo]))
    placed = Placed(points[:, :2], rays.block_of(groups), sigmas_m)
    things = joined_across_blocks(rays, groups, placed)
    shares = shares_of(things, sigmas_m)
    return Things(
        things[groups],
        group_means(things, points * shares[:, None]),
        group_means(things, sigmas_m * shares),  # no smaller: neighbouring photos' tags err alike
        group_means(things, heights_m * shares),
        np.bincount(things, rays.in_view(groups, points)).astype(int),
        np.bincount(things, drifting) > 0,
    )


def _positions(rays: Rays, groups: Ints, drifting: Bools) -> tuple[Floats, Floats, Floats]:
    """Each group's point, its sure height above the ground, and its sigma within its block."""
    free, heights_m = rays.above_ground(groups)
    points, covariances = rays.locate(groups)
    points = np.where((heights_m != 0)[:, None], free, points)
    points[drifting] = group_means(groups, rays.points)[drifting]
    scatter = group_means(groups, ((rays.points - points[groups])[:, :2] ** 2).sum(1))
    variances = np.where(drifting, scatter, covariances[:, 0, 0] + covariances[:, 1, 1]) / 2
    # Drift along the flight line looks just like height, so height counts only over steady ground.
    heights_m = np.where(drifting | ~rays.survey.is_steady(points), 0, heights_m)
    return points, heights_m, np.sqrt(variances)
