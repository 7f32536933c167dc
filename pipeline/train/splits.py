"""Divides data into training, validation and test, keeping each flight or source whole."""

import logging
import zlib
from collections import Counter
from collections.abc import Collection, Sequence

from pipeline.train.datasets import LabelledPhoto

log = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.12


def shuffled(names: Collection[str]) -> list[str]:
    """An arbitrary order that is the same on every machine."""
    return sorted(names, key=lambda name: (zlib.crc32(name.encode()), name))


def split_photos(
    photos: Sequence[LabelledPhoto], validate_on: Collection[str], hold_out: Collection[str]
) -> list[str]:
    """Each photo's split: as the user names it, else as published, else chosen by source."""
    named = dict.fromkeys(validate_on, "val") | dict.fromkeys(hold_out, "test")
    splits = [named.get(photo.source) or photo.split or "train" for photo in photos]
    if "val" in splits or len(photos) < 2:
        return splits
    training = [index for index, split in enumerate(splits) if split == "train"]
    sizes = Counter(photos[index].source for index in training)
    wanted = max(1, round(_VALIDATION_SHARE * len(training)))
    if len(sizes) == 1:
        log.warning("All photos are of one flight, so its last stretch is used for validation")
        chosen = sorted(training, key=lambda index: photos[index].path)[-wanted:]
    else:
        sources = _sources_adding_up_to(wanted, sizes)
        chosen = [index for index in training if photos[index].source in sources]
    for index in chosen:
        splits[index] = "val"
    return splits


def _sources_adding_up_to(wanted: int, sizes: Counter[str]) -> set[str]:
    chosen, total = set(), 0
    for source in shuffled(sizes):
        if total < wanted and total + sizes[source] <= 1.5 * wanted:
            chosen.add(source)
            total += sizes[source]
    return chosen or {min(sizes, key=lambda source: sizes[source])}
