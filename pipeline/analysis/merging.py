"""Decides which sightings are of one thing. docs/method.md gives the reasons for each step."""

from dataclasses import dataclass

import numpy as np
import shapely

from pipeline.analysis.coverage import Coverage
from pipeline.analysis.grouping import Cost, Describe, agglomerate, renumbered
from pipeline.analysis.sightings import Sightings
from pipeline.arrays import Bools, Floats, Ints, group_sums, rows_by_group
from pipeline.geometry.survey import Survey

_GATE = 16.0  # squared standard deviations
_CENTRE_SIGMA = 0.15  # of a box's length: its centre is not the same spot from every side
_LOOSE = 2.5
_ANY_HEIGHT_M = 8.0
_DRIFT_SIGMA_M_S = 0.3
_LONGEST_DRIFT_M = 20.0
_PLAIN_MARGIN = 0.02
_PLAIN_COARSENESS = 1.25
_FAR_M = 1e6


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
    rays = _Rays(sightings, survey, coverage)
    groups = np.arange(len(sightings))
    for looseness in (1, _LOOSE):
        groups = agglomerate(groups, sightings.photo, rays.meeting(looseness, rays.ground_sigma_m))
    groups = rays.joined_off_the_ground(groups)
    groups, drifting = rays.joined_by_drift(groups)
    return rays.joined_across_blocks(groups, drifting)


def _means(groups: Ints, values: Floats) -> Floats:
    return np.asarray((group_sums(groups, values).T / np.bincount(groups)).T)


def _where_good(joined: Ints, before: Ints, good: Bools) -> Ints:
    """Keeps the joins of the good groups, and undoes the others."""
    return renumbered(np.where(good[joined], joined, before + len(good)))


class _Rays:
    def __init__(self, sightings: Sightings, survey: Survey, coverage: Coverage) -> None:
        self.sightings, self.survey, self.points = sightings, survey, sightings.points
        self.footprints = shapely.STRtree(coverage.footprints)
        photo = sightings.photo
        offsets = self.points - survey.centres[photo]
        ranges = np.linalg.norm(offsets, axis=1)
        directions = offsets / ranges[:, None]
        self.across = np.eye(3) - directions[:, :, None] * directions[:, None]
        self.aim_m = np.hypot(ranges * survey.ray_sigma_rad[photo], sightings.gsd_m)
        self.centre_m = _CENTRE_SIGMA * sightings.sizes_m
        self.ground_sigma_m = survey.ground_sigma_m(self.points)
        self.blocks = survey.blocks[photo]
        self.log_sizes = np.log(np.maximum(sightings.sizes_m, 0.01))
        self.seconds = survey.seconds[photo]

    def locate(
        self, groups: Ints, looseness: float, ground_sigma_m: Floats
    ) -> tuple[Floats, Floats]:
        """Where each group's rays come closest, near the ground; and the covariance of that."""
        middles = _means(groups, self.points)
        pulls = self.across / ((looseness * self.aim_m) ** 2 + self.centre_m**2)[:, None, None]
        information = group_sums(groups, pulls)
        information[:, 2, 2] += _means(groups, ground_sigma_m) ** -2
        covariances = np.linalg.inv(information)
        tugs = group_sums(groups, np.einsum("nij,nj->ni", pulls, self.points - middles[groups]))
        return middles + np.einsum("nij,nj->ni", covariances, tugs), covariances

    def _places(self, groups: Ints, points: Floats) -> Floats:
        """Groups of different blocks are kept out of each other's reach."""
        return np.column_stack([points[:, :2], _FAR_M * _means(groups, self.blocks)])

    def _unlikeness(self, groups: Ints, first: Ints, second: Ints) -> Floats:
        sizes = _means(groups, self.log_sizes)
        return np.asarray(np.minimum(((sizes[first] - sizes[second]) / 0.35) ** 2, _GATE / 2))

    def meeting(self, looseness: float, ground_sigma_m: Floats) -> Describe:
        def describe(groups: Ints) -> tuple[Floats, Cost]:
            points, covariances = self.locate(groups, looseness, ground_sigma_m)
            places = self._places(groups, points)
            # Many rays do not average away what they have in common.
            floors = _means(groups, (looseness * self.aim_m) ** 2 + self.centre_m**2) / 8
            covariances += floors[:, None, None] * np.eye(3)

            def cost(first: Ints, second: Ints) -> Floats:
                gaps, joint = (
                    points[first] - points[second],
                    covariances[first] + covariances[second],
                )
                squares = (gaps * np.linalg.solve(joint, gaps[..., None])[..., 0]).sum(1)
                squares += self._unlikeness(groups, first, second)
                allowed = (squares < _GATE) & (places[first, 2] == places[second, 2])
                return np.where(allowed, squares + np.linalg.slogdet(joint)[1], np.inf)

            return places, cost

        return describe

    def in_view(self, groups: Ints, points: Floats) -> Ints:
        """Counts the photos that show each group well inside the frame, and about as finely."""
        things, photos = self.footprints.query(shapely.points(points[:, :2]))
        needed_m = _PLAIN_COARSENESS * _means(groups, self.sightings.gsd_m)
        needed_m = np.maximum(needed_m, np.exp(_means(groups, self.log_sizes)) / 20)
        plain = self.survey.blocks[photos] == _means(groups, self.blocks)[things]
        for photo, rows in rows_by_group(photos):
            camera, some = self.survey.cameras[photo], points[things[rows]]
            plain[rows] &= camera.margin(some) > _PLAIN_MARGIN
            plain[rows] &= camera.gsd_m(some) <= needed_m[things[rows]]
        count = len(self.survey.photos)
        pairs = np.union1d((things * count + photos)[plain], groups * count + self.sightings.photo)
        return np.bincount(pairs // count)

    def _seldom_seen(self, groups: Ints) -> Bools:
        points = self.locate(groups, 1, self.ground_sigma_m)[0]
        return np.asarray(np.bincount(groups) <= 0.6 * self.in_view(groups, points))

    def _above_ground(self, groups: Ints) -> tuple[Floats, Floats]:
        """Each group's height by its rays alone, and the height that it surely exceeds either way."""
        points, covariances = self.locate(groups, 1, np.full(len(groups), 10 * _ANY_HEIGHT_M))
        sigmas = np.hypot(np.sqrt(covariances[:, 2, 2]), self.survey.ground_sigma_m(points))
        heights = points[:, 2] - self.survey.ground.height_m(points)
        return points, np.sign(heights) * np.maximum(np.abs(heights) - 2 * sigmas, 0)

    def joined_off_the_ground(self, groups: Ints) -> Ints:
        """The rays of a thing in a tree or on a car land all round it, yet they meet."""
        any_height = self.meeting(1, np.full(len(groups), _ANY_HEIGHT_M))
        joined = agglomerate(
            groups, self.sightings.photo, any_height, self._seldom_seen(groups)[groups]
        )
        return _where_good(joined, groups, np.bincount(joined) >= 3)  # two rays may cross by chance

    def _drift(self, groups: Ints) -> tuple[Floats, Cost]:
        places, times = _means(groups, self.points[:, :2]), _means(groups, self.seconds)
        noise = _means(groups, (_LOOSE * self.aim_m) ** 2 + self.centre_m**2) + 0.1**2
        lags = self.seconds - times[groups]
        spreads = 1 / (np.bincount(groups, lags**2) / noise + _DRIFT_SIGMA_M_S**-2)
        moves = group_sums(groups, (self.points[:, :2] - places[groups]) * lags[:, None])
        speeds = moves * (spreads / noise)[:, None]
        blocks = _means(groups, self.blocks)

        def cost(a: Ints, b: Ints) -> Floats:
            spread = 1 / (1 / spreads[a] + 1 / spreads[b] - _DRIFT_SIGMA_M_S**-2)
            speed = (speeds[a] / spreads[a, None] + speeds[b] / spreads[b, None]) * spread[:, None]
            lapse, gaps = times[b] - times[a], places[b] - places[a]
            variance = noise[a] + noise[b] + spread * lapse**2
            squares = ((gaps - speed * lapse[:, None]) ** 2).sum(1) / variance
            squares += ((speeds[a] - speeds[b]) ** 2).sum(1) / (spreads[a] + spreads[b])
            # The vaguer a forecast, the less it means when it comes true.
            squares += 2 * np.log(variance / (noise[a] + noise[b])) + self._unlikeness(groups, a, b)
            near = (np.hypot(*gaps.T) < _LONGEST_DRIFT_M) & (blocks[a] == blocks[b])
            return np.where(near & (squares < _GATE), squares, np.inf)

        return self._places(groups, places), cost

    def joined_by_drift(self, groups: Ints) -> tuple[Ints, Bools]:
        """Also says of each group whether it drifts. On land, that takes more to believe."""
        afloat = ~self.survey.is_steady(_means(groups, self.points))
        off_the_ground = self._above_ground(groups)[1] != 0
        loose = self._seldom_seen(groups) & (afloat | off_the_ground | (np.bincount(groups) <= 2))
        among = loose[groups] & np.isfinite(_means(groups, self.seconds))[groups]
        joined = agglomerate(groups, self.sightings.photo, self._drift, among)
        parts = np.bincount(joined[np.unique(groups, return_index=True)[1]])
        needed = np.where(_means(joined, afloat[groups]) >= 0.5, 2, 3)
        return (kept := _where_good(joined, groups, parts >= needed)), _means(
            kept, (parts >= needed)[joined]
        ) > 0

    def joined_across_blocks(self, groups: Ints, drifting: Bools) -> Things:
        """Blocks, and photos that are in none, agree only as well as their GPS does."""
        free, heights = self._above_ground(groups)
        points, covariances = self.locate(groups, 1, self.ground_sigma_m)
        points = np.where((heights != 0)[:, None], free, points)
        points[drifting] = _means(groups, self.points)[drifting]
        scatter = _means(groups, ((self.points - points[groups])[:, :2] ** 2).sum(1)) / 2
        own = np.where(drifting, scatter, (covariances[:, 0, 0] + covariances[:, 1, 1]) / 2)
        weights = 1 / (own + _means(groups, self.survey.sigma_m[self.sightings.photo] ** 2))

        def position(things: Ints) -> tuple[Floats, Floats]:
            totals = np.bincount(things, weights)
            return group_sums(things, points * weights[:, None]) / totals[:, None], totals**-0.5

        def describe(things: Ints) -> tuple[Floats, Cost]:
            places = position(things)[0][:, :2]
            variances = 1 / _means(things, weights)

            def cost(a: Ints, b: Ints) -> Floats:
                squares = ((places[a] - places[b]) ** 2).sum(1) / (variances[a] + variances[b])
                unlike = self._unlikeness(things[groups], a, b)
                return np.where(squares + unlike < _GATE, squares + unlike, np.inf)

            return places, cost

        things, blocks = np.arange(len(points)), _means(groups, self.blocks).round().astype(int)
        if np.ptp(blocks):
            things = agglomerate(things, blocks, describe, neighbours=48)
        places, _ = position(things)
        sigmas = _means(things, weights) ** -0.5  # neighbouring photos' tags err alike
        heights = np.where(drifting | ~self.survey.is_steady(points), 0, heights)
        in_view = np.bincount(things, self.in_view(groups, points)).astype(int)
        adrift = np.bincount(things, drifting) > 0
        return Things(things[groups], places, sigmas, _means(things, heights), in_view, adrift)
