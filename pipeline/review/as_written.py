"""A run's items before anyone edited them, with a row for each of their boxes."""

from pathlib import Path

import numpy as np
import pandas

from pipeline import names
from pipeline.analysis.items import Items
from pipeline.geometry.photo import Photo
from pipeline.review.verdicts import FIELDS

CORNERS = ["x_min", "y_min", "x_max", "y_max"]


def write_as_written(run: Path, items: Items, photos: tuple[Photo, ...]) -> None:
    seen = items.sightings
    boxes = pandas.DataFrame(seen.corners.round(2), columns=CORNERS).assign(
        item_id=items.item_ids,
        digest=np.array([photo.digest for photo in photos], object)[seen.photo],
        photo=np.array([photo.name for photo in photos], object)[seen.photo],
        name=seen.names,
        score=seen.scores.round(3),
    )
    described = boxes.merge(items.table[["item_id", "layer", *FIELDS]])
    described.to_parquet(run / names.AS_WRITTEN)


def read_as_written(run: Path) -> pandas.DataFrame:
    return pandas.read_parquet(run / names.AS_WRITTEN)
