"""Carries reviewers' edits over to a new run's sightings."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas

from pipeline.analysis.sightings import Sightings
from pipeline.arrays import rows_by_group
from pipeline.detect.ready import NamedBoxes
from pipeline.geometry.photo import Photo
from pipeline.names import UNREVIEWED
from pipeline.review.verdicts import FIELDS, Review, ReviewedBox, heirs


def _matches(
    review: Review, photos: Sequence[Photo], sightings: Sightings
) -> Iterator[tuple[int, ReviewedBox, int | None]]:
    """Each reviewed box of these photos: its photo, itself, and its sighting if it has one."""
    by_photo, rows_of = review.by_photo(), dict(rows_by_group(sightings.photo))
    for index, photo in enumerate(photos):
        rows = rows_of.get(index, np.empty(0, int))
        boxes = by_photo.get(photo.digest, [])
        for box, heir in zip(boxes, heirs(boxes, sightings.corners[rows])[0], strict=True):
            yield index, box, rows[heir] if heir >= 0 else None


def undetected(review: Review, photos: Sequence[Photo], sightings: Sightings) -> list[NamedBoxes]:
    """For each photo, the boxes with a verdict that this run did not find again."""
    lost: list[list[ReviewedBox]] = [[] for _ in photos]
    for photo, box, row in _matches(review, photos, sightings):
        if row is None and box.verdict != UNREVIEWED:
            lost[photo].append(box)
    return [
        NamedBoxes(
            np.array([box.corners for box in boxes], float).reshape(-1, 4),
            np.array([box.name for box in boxes], object),
            np.array([box.score for box in boxes], float),
        )
        for boxes in lost
    ]


def edits_of(review: Review, photos: Sequence[Photo], sightings: Sightings) -> pandas.DataFrame:
    """A row for each sighting: its `verdict` and `class` if edited, and when (`verdict_at`)."""
    values = {field: np.full(len(sightings), None) for field in FIELDS}
    times = {field: np.zeros(len(sightings)) for field in FIELDS}
    for _, box, row in _matches(review, photos, sightings):
        for field, edit in box.edits.items():
            if row is not None and edit.at >= times[field][row]:
                values[field][row], times[field][row] = edit.value, edit.at
    return pandas.DataFrame(values | {f"{field}_at": at for field, at in times.items()})
