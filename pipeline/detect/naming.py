"""Says what each box holds, using what a drone knows: how large it is on the ground."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Floats, Ints, Texts
from pipeline.detect.boxes import Boxes, pooled_scores, sides
from pipeline.detect.classes import OTHER_LITTER
from pipeline.detect.model_card import ModelCard

_CLEAR_SHARE = 0.4  # of the odds, below which the likeliest kind is only a guess
_ANY_SIZE_M = (1e-3, 1e3)
_LEAST_SIZE_SHARE = 0.7  # of the smallest size that the model was trained on


@dataclass(frozen=True)
class Named:
    rows: Ints  # of the boxes that were kept
    names: Texts
    scores: Floats


def name_boxes(
    boxes: Boxes, card: ModelCard, gsd_m: Floats | float | None, least_score: float
) -> Named:
    """A class counts for nothing at an impossible size, and for less at an unusual one."""
    lengths_px = sides(boxes.corners).max(1)[:, None]
    class_scores = boxes.class_scores.astype(float)
    if card.plausible_box_m:
        class_scores = class_scores * (lengths_px >= _LEAST_SIZE_SHARE * card.size_range_px[0])
    fits = np.ones_like(class_scores)
    if gsd_m is not None and card.plausible_box_m:
        low, high = np.log([card.plausible_box_m.get(name, _ANY_SIZE_M) for name in card.names]).T
        sizes = np.log(np.maximum(lengths_px * np.reshape(gsd_m, (-1, 1)), 1e-6))
        spreads = (high - low) / 6
        deviations = (sizes - (low + high) / 2) / spreads
        class_scores = class_scores * (np.abs(deviations) <= 3)
        fits = np.exp(-(deviations**2) / 2) / spreads
    scores = pooled_scores(class_scores) if card.pooled else class_scores.max(1)
    odds = fits * class_scores / np.maximum(1 - class_scores, 1e-6)
    names = np.array(card.names, object)[odds.argmax(1)]
    if card.pooled and OTHER_LITTER in card.names:
        names[odds.max(1) < _CLEAR_SHARE * odds.sum(1)] = OTHER_LITTER
    rows = np.flatnonzero((scores >= least_score) & (scores > 0))
    return Named(rows, names[rows], scores[rows])
