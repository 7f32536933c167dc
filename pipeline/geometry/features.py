"""The spots in a photo by which it is recognised in its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.arrays import Floats, Ints, Pixels, rank_within

WORKING_SIDE_PX = 1280  # positions are about as exact as a pixel of a photo this long
_FEATURES = 1600
_CELLS = 8


@dataclass(frozen=True)
class Features:
    xy: Floats  # in the pixels of the whole photo
    descriptors: Ints


def find_features(preview: Pixels, factor: int) -> Features:
    """`preview` is the photo reduced `factor` times."""
    grey = cv2.cvtColor(preview, cv2.COLOR_RGB2GRAY)
    # SIFT doubles the picture first.
    zoom = min(1.0, WORKING_SIDE_PX / 2 / max(grey.shape))
    size = np.maximum(np.round(np.multiply(grey.shape[::-1], zoom)), 1).astype(int)
    small = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(0, 3, 0.006, 10, 1.6, cv2.CV_8U, True)
    spots = _spread(sift.detect(small), size)
    if not spots:
        return Features(np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8))
    spots, descriptors = sift.compute(small, spots)
    xy = (_places(spots) + 0.5) * factor * np.divide(grey.shape[::-1], size)
    return Features(xy.astype(np.float32), descriptors)


def _places(spots: Sequence[cv2.KeyPoint]) -> Floats:
    return np.asarray(cv2.KeyPoint.convert(spots))


def _spread(spots: Sequence[cv2.KeyPoint], size: Ints) -> Sequence[cv2.KeyPoint]:
    """The strongest in each part of the frame, so that trees do not outshine a lawn."""
    if not spots:
        return []
    cells = (_places(spots) * _CELLS // size).astype(int) @ (1, _CELLS)
    strengths = np.array([spot.response for spot in spots])
    return [spots[i] for i in np.argsort(rank_within(cells, -strengths), kind="stable")[:_FEATURES]]
