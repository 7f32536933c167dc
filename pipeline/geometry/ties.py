"""Tie points: spots on the ground, each followed through the photos that show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.arrays import Bools, Floats, Ints, group_sums, rank_within, rows_by_group
from pipeline.geometry.camera import Camera, pixel_directions
from pipeline.geometry.matching import Link

_CELLS = 7
_PER_LINK = 14
_NUDGE = 1e-6


@dataclass(frozen=True)
class Ties:
    """A row for each sight of a tie point. Points are numbered from 0 without gaps."""

    point: Ints
    photo: Ints
    pixel: Floats
    essential: Bools  # part of a selection that is enough to solve for the poses

    def where(self, wanted: Bools) -> "Ties":
        """The wanted sights, less those of points that are left with one."""
        wanted = wanted & (np.bincount(self.point, wanted)[self.point] >= 2)
        point = np.unique(self.point[wanted], return_inverse=True)[1]
        return Ties(point, self.photo[wanted], self.pixel[wanted], self.essential[wanted])

    def directions(self, cameras: Sequence[Camera]) -> Floats:
        return pixel_directions(cameras, self.photo, self.pixel)

    def with_rays(self, cameras: Sequence[Camera]) -> "Ties":
        """Without the sights in corners where a lens's distortion cannot be undone."""
        return self.where(np.isfinite(self.directions(cameras)[:, 0]))

    def on_level_ground(self, cameras: Sequence[Camera], drops_m: Floats) -> Floats:
        """Each point, if the ground is `drops_m` below every camera."""
        starts = np.array([camera.centre for camera in cameras])[self.photo]
        landings = starts + _falls(self.directions(cameras), drops_m[self.photo])
        return np.asarray(group_sums(self.point, landings) / np.bincount(self.point)[:, None])

    def triangulate(self, cameras: Sequence[Camera], drops_m: Floats) -> tuple[Floats, Floats]:
        """Each point, and its rays' spread in radians. Parallel rays stop at `drops_m`."""
        rays, centres = self.directions(cameras), np.array([camera.centre for camera in cameras])
        origin = centres.mean(0)
        starts = centres[self.photo] - origin
        pulls = starts - rays * (rays * starts).sum(1, keepdims=True)
        pulls += _NUDGE * (starts + _falls(rays, drops_m[self.photo]))
        views = np.bincount(self.point)
        along = np.stack([group_sums(self.point, rays * rays[:, [axis]]) for axis in range(3)], 1)
        across = views[:, None, None] * (1 + _NUDGE) * np.eye(3) - along
        points = np.linalg.solve(across, group_sums(self.point, pulls)[..., None])[..., 0]
        agreement = np.linalg.norm(group_sums(self.point, rays), axis=1) / views
        return points + origin, 2 * np.arccos(np.minimum(agreement, 1))

    def misfits(self, cameras: Sequence[Camera], points: Floats) -> Floats:
        """How far each sight is from where its point projects, in lengths of the frame."""
        misfits = np.empty(len(self.photo))
        for photo, rows in rows_by_group(self.photo):
            camera = cameras[photo]
            offsets = camera.world_to_pixel(points[self.point[rows]]) - self.pixel[rows]
            misfits[rows] = np.hypot(*offsets.T) / max(camera.lens.width, camera.lens.height)
        return np.nan_to_num(misfits, nan=1)

    def blocks(self, photos: int) -> Ints:
        """A number for each photo, the same for all that are tied together."""
        size = photos + len(self.point)
        edges = coo_array(
            (np.ones(len(self.point)), (self.photo, photos + self.point)), (size, size)
        )
        return np.unique(
            connected_components(edges, directed=False)[1][:photos], return_inverse=True
        )[1]


def _falls(directions: Floats, drops_m: Floats) -> Floats:
    return np.asarray(directions * (drops_m / np.maximum(-directions[:, 2], 0.1))[:, None])


def follow(links: Sequence[Link], spots: Sequence[Floats], cameras: Sequence[Camera]) -> Ties:
    """Joins the matches of all pairs. `spots` holds each photo's feature positions."""
    starts = np.cumsum([0, *map(len, spots)])
    edges = np.concatenate([one.spots + starts[[one.first, one.second]] for one in links])
    nodes, ends = np.unique(edges, return_inverse=True)
    graph = coo_array((np.ones(len(ends), bool), ends.T), (len(nodes),) * 2)
    point = connected_components(graph, directed=False)[1].astype(np.int64)
    photo, pixel = np.searchsorted(starts, nodes, "right") - 1, np.concatenate(spots)[nodes]

    # A chain that comes back to another spot of the same photo has a false match in it.
    sights, repeats = np.unique(point * len(spots) + photo, return_counts=True)
    sound = ~np.isin(point, sights[repeats > 1] // len(spots))
    worth = np.bincount(point)[point] * sound + point * 0.618 % 1

    sizes = np.array([(camera.lens.width, camera.lens.height) for camera in cameras])
    cells = (pixel / sizes[photo] * _CELLS).astype(int) @ (1, _CELLS) + photo * _CELLS**2
    link_of = np.repeat(np.arange(len(links)), [len(one.spots) for one in links])
    best_of_link = ends[rank_within(link_of, -worth[ends[:, 0]]) < _PER_LINK, 0]
    essential = np.isin(
        point, point[np.r_[np.flatnonzero(rank_within(cells, -worth) < 1), best_of_link]]
    )
    return Ties(point, photo, pixel.astype(float), essential).where(sound)
