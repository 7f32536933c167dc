"""A quick-look orthomosaic: each spot of ground from the photo that looks most squarely at it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely
import simplejpeg

from pipeline.analysis.coverage import Coverage
from pipeline.analysis.raster import BLOCK, Frame, Key
from pipeline.arrays import Floats, Pixels
from pipeline.examination import Preview
from pipeline.geometry.survey import Survey
from pipeline.parallel import Progress, in_threads
from pipeline.publish.geotiff import in_writing_order, write_picture

_CELL_RANGE_M = (0.05, 0.1)
_MOST_CELLS = 150_000_000
_LONGEST_SIDE = 200_000
_STEP = 16  # the ground is projected exactly at every 16th cell, and smoothly between
_NODES = BLOCK // _STEP + 2
_LEAST_TRIED = 5


def write_mosaic(
    path: Path,
    survey: Survey,
    coverage: Coverage,
    preview: Callable[[int], Preview],
    progress: Progress,
) -> None:
    @lru_cache(48)
    def picture(photo: int) -> tuple[Pixels, int]:
        stored = preview(photo)
        return simplejpeg.decode_jpeg(stored.jpeg), int(stored.factor)

    west, south, east, north = coverage.seen.bounds
    cell_m = max(
        np.clip(np.median(survey.gsd_m) * picture(0)[1], *_CELL_RANGE_M),
        np.sqrt(coverage.seen.area / _MOST_CELLS),
        max(east - west, north - south) / _LONGEST_SIDE,
    )
    frame = Frame.around(coverage.seen, survey.grid.epsg, float(np.ceil(cell_m * 100 - 1e-6) / 100))
    keys = in_writing_order(frame.blocks_over(coverage.seen))
    tree = shapely.STRtree(coverage.footprints)

    def jobs() -> Iterator[tuple[Key, Floats, Floats]]:  # prepared shapes are for one thread only
        for key in keys:
            yield (
                key,
                tree.query(shapely.box(*frame.bounds(key)), "intersects"),
                frame.mask(coverage.seen, key),
            )

    def paint(job: tuple[Key, Floats, Floats]) -> tuple[Key, Pixels]:
        key, photos, mask = job
        colour: Pixels = np.zeros((BLOCK, BLOCK, 3), np.uint8)
        total = np.zeros((BLOCK, BLOCK), np.float32)
        for photo, pixels, share in _sources(survey, photos, _nodes(survey, frame, key)):
            small, factor = picture(photo)
            layer = cv2.remap(
                small,
                _spread(pixels / factor - 0.5),
                None,
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            )
            weight = _spread(share)
            colour, total = cv2.blendLinear(colour, layer, total, weight), total + weight
        shown = mask & (total > 0)
        return key, cv2.copyTo(cv2.cvtColor(colour, cv2.COLOR_RGB2RGBA), shown.view(np.uint8))

    def blocks() -> Iterator[tuple[Key, Pixels]]:
        for done, block in enumerate(in_threads(paint, jobs()), 1):
            progress(done, len(keys))
            yield block

    write_picture(path, frame, blocks(), {"surveyed_at": survey.flight.surveyed_at})


def _nodes(survey: Survey, frame: Frame, key: Key) -> Floats:
    left, _, _, top = frame.bounds(key)
    steps = (np.arange(_NODES) - 0.5) * _STEP * frame.cell_m
    return survey.ground.draped(np.dstack(np.meshgrid(left + steps, top - steps)).reshape(-1, 2))


def _spread(values: Floats) -> Floats:
    grid = values.reshape(_NODES, _NODES, -1).astype(np.float32)
    return np.ascontiguousarray(
        cv2.resize(grid, None, fx=_STEP, fy=_STEP)[_STEP:-_STEP, _STEP:-_STEP]
    )


def _sources(survey: Survey, photos: Floats, nodes: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """The photos to paint from, each with the nodes' pixels in it and which nodes are its own."""
    offsets = survey.centres[photos] - nodes.mean(0)
    tried: list[tuple[int, Floats]] = []
    best = np.full(len(nodes), -np.inf)
    for photo in photos[np.argsort(np.linalg.norm(offsets, axis=1) * (2 - survey.aligned[photos]))]:
        if len(tried) >= _LEAST_TRIED and best.min() > 0:
            break
        camera = survey.cameras[photo]
        margin = camera.margin(nodes)
        nearness = (1 + survey.aligned[photo]) / np.linalg.norm(nodes - camera.centre, axis=1)
        merit = np.where(margin > 0.01, nearness, margin - 0.01)
        tried.append((int(photo), merit))
        best = np.maximum(best, merit)
    for photo, merit in tried:
        if (own := (merit == best) & (merit > -1)).any():
            yield photo, np.nan_to_num(survey.cameras[photo].world_to_pixel(nodes)), own
