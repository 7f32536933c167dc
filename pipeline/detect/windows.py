"""The parts of a picture that a network is run on."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Bools, Floats, Ints, Pixels
from pipeline.detect.boxes import centres
from pipeline.detect.model_card import SCREEN_CELL_PX

STRIDE_PX = 32
_SLACK_PX = 12  # two windows place the centre of one thing a little differently
_EDGE_PX = 1.5
_PADDING_GREY = 114
_SMALL_PEEK_PX, _LARGE_PEEK_PX = 96, 160
_DOUBT = 0.5  # in logits: a thing that the screen rates this much likelier small is taken as small


@dataclass(frozen=True)
class Windows:
    """All of one size. Each answers for the things whose centre lies in its core."""

    width: int
    height: int
    origins: Ints  # x and y of the top left corner
    cores: Floats  # x_min, y_min, x_max, y_max in the picture

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, rows: slice | Bools) -> "Windows":
        return Windows(self.width, self.height, self.origins[rows], self.cores[rows])

    def cut(self, pixels: Pixels) -> Pixels:
        batch = np.empty((len(self), self.height, self.width, 3), np.uint8)
        for window, (x, y) in zip(batch, self.origins.tolist(), strict=True):
            part = pixels[y : y + self.height, x : x + self.width]
            rows, columns = part.shape[:2]
            window[:rows, :columns] = part
            window[rows:] = window[:, columns:] = _PADDING_GREY
        return batch

    def answer_for(self, owners: Ints, corners: Floats, size: tuple[int, int]) -> Bools:
        """Whether each box, in the picture's pixels, is its window's to report."""
        middles, cores, starts = centres(corners), self.cores[owners], self.origins[owners]
        inside = (middles >= cores[:, :2] - _SLACK_PX) & (middles <= cores[:, 2:] + _SLACK_PX)
        inside &= (middles >= 0) & (middles < size)
        ends = starts + np.array([self.width, self.height])
        cut_before = (corners[:, :2] < starts + _EDGE_PX) & (starts > 0)
        cut_after = (corners[:, 2:] > ends - _EDGE_PX) & (ends < size)
        # The slack is for whole things only: a fragment there is whole in the next window.
        in_core = (middles >= cores[:, :2]) & (middles <= cores[:, 2:])
        return np.asarray((inside & (in_core | ~(cut_before | cut_after))).all(1))


def _rounded_up(length: float) -> int:
    return math.ceil(length / STRIDE_PX) * STRIDE_PX


def tiles(
    size: tuple[int, int], most: tuple[int, int], overlap: int, exact: bool = False
) -> Windows:
    """The fewest equal windows that cover a picture. With `exact` they have the size `most`."""
    axes = []
    for length, longest in zip(size, most, strict=True):
        shared = min(_rounded_up(overlap), longest // 2 // STRIDE_PX * STRIDE_PX)
        count = max(1, math.ceil((length - shared) / (longest - shared)))
        side = longest if exact else _rounded_up((length + (count - 1) * shared) / count)
        starts = [
            min(i * (side - shared), max(0, _rounded_up(length - side))) for i in range(count)
        ]
        seams = [0, *((a + side + b) / 2 for a, b in itertools.pairwise(starts)), length]
        axes.append((side, list(zip(starts, seams, seams[1:], strict=False))))
    (width, across), (height, down) = axes
    table = np.array([(x, y, x0, y0, x1, y1) for y, y0, y1 in down for x, x0, x1 in across])
    return Windows(width, height, table[:, :2].astype(int), table[:, 2:])


def where_flagged(excess: Floats, whole: Windows, size: tuple[int, int]) -> list[Windows]:
    """Small windows round the cells that the screen flagged, or whole tiles if cheaper.

    `excess` is 2 x rows x columns: how far the screen is over its threshold, for small things and
    for large ones. A large window answers for both.
    """
    answered = np.zeros(excess.shape[1:], bool)
    small, large = excess
    large = np.where(large > small - _DOUBT, large, 0)
    peeks = [
        _peeks(large, answered, _LARGE_PEEK_PX, size),
        _peeks(small, answered, _SMALL_PEEK_PX, size),
    ]
    within = [_within(some.cores, whole.cores) for some in peeks]
    work = sum(
        inside.sum(0) * some.width * some.height for inside, some in zip(within, peeks, strict=True)
    )
    crowded = np.asarray(work > whole.width * whole.height)
    spared = [
        some[inside[:, crowded].sum(1) == 0] for inside, some in zip(within, peeks, strict=True)
    ]
    return [*spared, whole[crowded]]


def _peeks(excess: Floats, answered: Bools, side: int, size: tuple[int, int]) -> Windows:
    """A window answers for its cell and those next to it, which it marks in `answered`."""
    flagged, cells = np.argwhere(excess > 0), []
    for row, column in flagged[np.argsort(-excess[excess > 0], kind="stable")].tolist():
        if not answered[row, column]:
            answered[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
            cells.append((column, row))
    middles = (np.reshape(cells, (-1, 2)) + 0.5) * SCREEN_CELL_PX
    origins = np.clip(middles - side / 2, 0, np.maximum(np.subtract(size, side), 0)).astype(int)
    reach = 1.5 * SCREEN_CELL_PX
    return Windows(
        side, side, origins, np.hstack([middles - reach, middles + reach]).clip(0, size * 2)
    )


def _within(inner: Floats, outer: Floats) -> Bools:
    """A row for each inner box, and a column for each outer one."""
    reach = outer + np.array([-1, -1, 1, 1]) * _SLACK_PX
    starts, ends = inner[:, None, :2] >= reach[:, :2], inner[:, None, 2:] <= reach[:, 2:]
    return np.asarray((starts & ends).all(2))
