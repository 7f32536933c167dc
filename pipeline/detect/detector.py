"""Finds boxes in a whole photo."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.arrays import Floats, Pixels
from pipeline.detect.boxes import Boxes, centres, from_output, one_per_thing, sides
from pipeline.detect.model_card import PATCH_PX, SCREEN_CELL_PX, ModelCard
from pipeline.detect.model_file import open_model
from pipeline.detect.runtime import Runtime, runtime_for
from pipeline.detect.scales import zoomed
from pipeline.detect.verifying import as_patch, reconsidered, surroundings
from pipeline.detect.windows import Windows, tiles, where_flagged
from pipeline.settings import Device

_SCREEN_TILE_PX = (1408, 704)
_SCREEN_OVERLAP_PX = 32
_COARSE_SHARE = 0.6  # of the largest known size: from there a coarser pass takes over


class Detector:
    def __init__(
        self, card: ModelCard, runtime: Runtime, fixed_size: tuple[int, int] | None = None
    ):
        self.card, self.runtime, self._fixed_size = card, runtime, fixed_size

    def find(
        self, pixels: Pixels, zooms: tuple[float, ...], least_score: float, screen: bool = True
    ) -> Boxes:
        """Boxes in the photo's own pixels, best first."""
        card, size, parts = self.card, pixels.shape[1::-1], []
        first_cut = min(least_score, card.candidate_score or 1)
        for place, zoom in enumerate(zooms):
            pixels = zoomed(pixels, zoom / zooms[place - 1] if place else zoom)
            found = Boxes.joined(list(self._search(pixels, first_cut, screen)), len(card.names))
            if place:
                finer_px = sides(found.corners).max(1) * zooms[place - 1] / zoom
                found = found[finer_px >= _COARSE_SHARE * card.size_range_px[1]]
            found = self._verified(pixels, one_per_thing(found))
            reach = sides(found.corners) * card.box_growth / 2
            corners = np.hstack([centres(found.corners) - reach, centres(found.corners) + reach])
            found = replace(found, corners=(corners / zoom).clip(0, size * 2))
            parts.append(found[(found.scores >= least_score) & (sides(found.corners).min(1) > 0)])
        return one_per_thing(Boxes.joined(parts, len(card.names)))

    def _verified(self, pixels: Pixels, boxes: Boxes) -> Boxes:
        if self.card.candidate_score is None or not len(boxes):
            return boxes
        verdicts = []
        for start in range(0, len(boxes), step := self.runtime.batch_px // PATCH_PX**2):
            squares = surroundings(pixels, boxes.corners[start : start + step])
            verdicts.append(self.runtime.verify(np.stack([as_patch(one) for one in squares])))
        return reconsidered(boxes, np.concatenate(verdicts))

    def _search(self, pixels: Pixels, least_score: float, screen: bool) -> Iterator[Boxes]:
        size = (pixels.shape[1], pixels.shape[0])
        most = self._fixed_size or (self.runtime.tile_px,) * 2
        whole = tiles(size, most, int(self.card.size_range_px[1]), exact=bool(self._fixed_size))
        groups = [whole]
        if screen and self.runtime.screens_first and self.card.screen_logit is not None:
            groups = where_flagged(self._screened(pixels, size), whole, size)
        for windows in (batch for group in groups for batch in self._batches(group)):
            output = self.runtime.detect(windows.cut(pixels))
            owners, found = from_output(output, self.card.pooled, least_score)
            corners = found.corners + np.tile(windows.origins[owners], 2)
            placed = Boxes(corners, found.scores, found.class_scores)
            yield placed[windows.answer_for(owners, corners, size)]

    def _batches(self, windows: Windows) -> Iterator[Windows]:
        step = max(1, self.runtime.batch_px // (windows.width * windows.height))
        return (windows[start : start + step] for start in range(0, len(windows), step))

    def _screened(self, pixels: Pixels, size: tuple[int, int]) -> Floats:
        columns, rows = (-(-length // SCREEN_CELL_PX) for length in size)
        excess = np.zeros((2, rows, columns), np.float32)
        for windows in self._batches(tiles(size, _SCREEN_TILE_PX, _SCREEN_OVERLAP_PX)):
            raised = self.runtime.screen(windows.cut(pixels)) - (self.card.screen_logit or 0)
            for some, (x, y) in zip(raised, windows.origins // SCREEN_CELL_PX, strict=True):
                part = excess[:, y : y + some.shape[1], x : x + some.shape[2]]
                np.maximum(part, some[:, : part.shape[1], : part.shape[2]], out=part)
        return excess


_loading = threading.Lock()


def load_detector(model: Path | None, digest: str, device: Device) -> Detector:
    """Loaded once in each process."""
    with _loading:
        return _loaded(model, digest, device)


@lru_cache(2)
def _loaded(path: Path | None, digest: str, device: Device) -> Detector:
    model = open_model(path, digest)
    return Detector(model.card, runtime_for(model, device), model.fixed_size)
