"""Aligns a flight's photos with each other, so that one spot of ground lands in one place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.arrays import Floats, Ints, rows_by_group
from pipeline.geometry.anchoring import Prior, anchored
from pipeline.geometry.camera import Camera
from pipeline.geometry.features import WORKING_SIDE_PX, Features
from pipeline.geometry.ground import bare_earth
from pipeline.geometry.layout import lay_out
from pipeline.geometry.lens import Lens
from pipeline.geometry.matching import LEAST_MATCHES, Link, link, neighbours
from pipeline.geometry.tagged import Tagged
from pipeline.geometry.ties import Ties, follow
from pipeline.geometry.tilt import with_likely_tilt
from pipeline.ingest.photo import Photo
from pipeline.ingest.vetting import LEAST_HEIGHT_M
from pipeline.parallel import Progress, in_threads, no_progress

_ROUGH_TOLERANCE, _FINE_TOLERANCE = 6 / WORKING_SIDE_PX, 3 / WORKING_SIDE_PX
_MOST_ROUGH_PASSES = 3
_SETTLED_SHARE = 0.95
_LEAST_SPREAD_RAD = np.radians(4)
_GROUND_CELLS_PER_PHOTO = 28
_DEEPEST_M = 50


@dataclass(frozen=True)
class Alignment:
    """A row for each photo, but for `ground`. One with no tie points keeps its tagged pose."""

    centres: Floats
    rotations: Floats
    optics: Floats  # focal length, k1 and k2 of lenses that came with no calibration
    blocks: Ints  # the same for photos that are tied together
    tie_points: Ints
    misfit_rad: Floats
    ground: Floats

    def cameras(self, photos: Sequence[Photo]) -> list[Camera]:
        cameras = []
        lenses: dict[Lens, Lens] = {}
        for index, photo in enumerate(photos):
            lens, (focal, k1, k2) = photo.lens, self.optics[index].tolist()
            if not lens.calibrated:
                lens = replace(lens, fx=focal, fy=focal, distortion=(k1, k2, 0.0, 0.0))
            lens = lenses.setdefault(lens, lens)  # equal lenses share what they have worked out
            cameras.append(Camera(lens, self.centres[index], self.rotations[index]))
        return cameras


def align(
    photos: Sequence[Photo],
    tagged: Tagged,
    features: Callable[[int], Features],
    progress: Progress = no_progress,
) -> Alignment:
    tagged = with_likely_tilt(photos, tagged, features)
    links = _match(tagged, lru_cache(256)(features), progress)
    ties = Ties(np.empty(0, int), np.empty(0, int), np.empty((0, 2)), np.empty(0, bool))
    cameras, drops = list(tagged.cameras), tagged.drops_m
    if links:
        layout = lay_out(
            links,
            np.array([camera.centre[:2] for camera in cameras]),
            np.array([photo.pose.sigma_m for photo in photos]),
            tagged.drops_m,
            np.array([photo.pose.attitude.yaw_deg is not None for photo in photos]),
        )
        drops = layout.drops_m
        turns = Rotation.from_rotvec(np.outer(layout.turns_rad, (0, 0, 1))).as_matrix()
        cameras = [
            Camera(camera.lens, np.r_[position, camera.centre[2]], turn @ camera.world_from_camera)
            for camera, position, turn in zip(cameras, layout.positions, turns, strict=True)
        ]
        links = [
            one for one in layout.links if drops[[one.first, one.second]].min() > LEAST_HEIGHT_M
        ]
    if links:
        ties = follow(links, [features(index).xy for index in range(len(photos))], cameras)
        cameras, ties = _solve(photos, tagged, cameras, ties, drops)
    return _result(tagged, cameras, ties, drops)


def _match(tagged: Tagged, features: Callable[[int], Features], progress: Progress) -> list[Link]:
    cameras, drops = tagged.cameras, tagged.drops_m
    centres = np.array([camera.centre[:2] for camera in cameras])
    axes = np.array([camera.world_from_camera[:, 2] for camera in cameras])
    ranges = np.nan_to_num(drops) / np.maximum(-axes[:, 2], 0.3)
    widths = np.array([np.hypot(c.lens.width, c.lens.height) / c.lens.fx for c in cameras])
    # Generous, since the ground may lie well below the take-off.
    reaches = np.where(ranges > 0, 0.6 * (ranges + _DEEPEST_M) * widths, 1000)
    pairs = neighbours(centres + axes[:, :2] * ranges[:, None], reaches)

    def compare(pair: tuple[int, int]) -> Link | None:
        a, b = pair
        return link(pair, (cameras[a], cameras[b]), (features(a), features(b)))

    links = []
    for done, found in enumerate(in_threads(compare, pairs), 1):
        progress(done, len(pairs))
        links += [found] if found else []
    return links


def _solve(
    photos: Sequence[Photo], tagged: Tagged, cameras: list[Camera], ties: Ties, drops: Floats
) -> tuple[list[Camera], Ties]:
    from pipeline.geometry.adjustment import adjust  # COLMAP takes 0.4 s to import

    priors = [
        Prior(
            replace(camera, centre=tag.centre),
            p.sigma_m,
            p.vertical_sigma_m,
            p.attitude.tilt_sigma_deg,
        )
        for camera, tag, p in zip(
            cameras, tagged.cameras, (one.pose for one in photos), strict=True
        )
    ]
    rises = _rises_to_common_ground(tagged, cameras, ties, drops)
    for index, rise in enumerate(np.outer(rises, (0, 0, 1))):
        cameras[index] = replace(cameras[index], centre=cameras[index].centre + rise)
        raised = replace(priors[index].camera, centre=priors[index].camera.centre + rise)
        priors[index] = replace(priors[index], camera=raised)
    essential = ties.where(ties.essential)
    if not len(essential.point):
        return cameras, essential
    points = essential.on_level_ground(cameras, drops)
    for _ in range(_MOST_ROUGH_PASSES):  # one is enough, unless the tags were far off
        cameras = adjust(cameras, priors, essential, points, rough=True)
        fitting = _fitting(ties, cameras, drops, _ROUGH_TOLERANCE)
        cameras = anchored(cameras, priors, fitting.blocks(len(cameras)))
        essential = essential.with_rays(cameras)
        if len(fitting.point) > _SETTLED_SHARE * len(ties.point) or not len(essential.point):
            break
        points = essential.triangulate(cameras, drops)[0]
    essential = fitting.where(fitting.essential)
    if not len(essential.point):
        return cameras, essential
    points = essential.triangulate(cameras, drops)[0]
    cameras = adjust(cameras, priors, essential, points, rough=False)
    return cameras, _fitting(ties, cameras, drops, _FINE_TOLERANCE)


def _rises_to_common_ground(
    tagged: Tagged, cameras: Sequence[Camera], ties: Ties, drops: Floats
) -> Floats:
    """Heights start anew at each take-off. Shifts each sortie to the ground of those before it."""
    rises = np.zeros(len(cameras))
    grounds = (np.array([camera.centre[2] for camera in cameras]) - drops)[ties.photo]
    known = np.full(len(ties.point), np.nan)
    for sortie, rows in rows_by_group(tagged.sorties[ties.photo]):
        gaps = known[ties.point[rows]] - grounds[rows]
        rise = np.nanmedian(gaps) if np.isfinite(gaps).any() else 0
        rises[tagged.sorties == sortie] = rise
        known[ties.point[rows]] = grounds[rows] + rise
    return rises


def _fitting(ties: Ties, cameras: Sequence[Camera], drops: Floats, tolerance: float) -> Ties:
    """Without the sights that do not fit, and without the photos that are then poorly held."""
    usable = ties.with_rays(cameras)
    if not len(usable.point):
        return usable
    fits = usable.misfits(cameras, usable.triangulate(cameras, drops)[0]) < tolerance
    good, seen = np.bincount(usable.photo, fits), np.bincount(usable.photo)
    return usable.where(fits & ((good >= LEAST_MATCHES) & (good > 0.3 * seen))[usable.photo])


def _result(tagged: Tagged, cameras: Sequence[Camera], ties: Ties, drops: Floats) -> Alignment:
    counts = np.bincount(ties.photo, minlength=len(cameras))
    cameras = [
        solved if n else tag for solved, tag, n in zip(cameras, tagged.cameras, counts, strict=True)
    ]
    lenses = [camera.lens for camera in cameras]
    frames_rad = np.array([max(lens.width, lens.height) / lens.fx for lens in lenses])
    misfits, ground = np.zeros(len(cameras)), np.empty((0, 3))
    if counts.any():
        points, spreads = ties.triangulate(cameras, drops)
        squares = np.bincount(ties.photo, ties.misfits(cameras, points) ** 2, len(cameras))
        misfits = np.sqrt(squares / np.maximum(counts, 1)) * frames_rad
        cell_m = np.median((drops * frames_rad)[counts > 0]) / _GROUND_CELLS_PER_PHOTO
        ground = bare_earth(points[spreads > _LEAST_SPREAD_RAD], cell_m)
    return Alignment(
        np.array([camera.centre for camera in cameras]),
        np.array([camera.world_from_camera for camera in cameras]),
        np.array([(lens.fx, *(lens.distortion or (0, 0))[:2]) for lens in lenses], float),
        ties.blocks(len(cameras)),
        counts,
        misfits,
        ground,
    )
