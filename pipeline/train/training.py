"""One training run, from dataset folders to a model file."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ultralytics.utils.torch_utils import init_seeds

from pipeline.detect.classes import PLAUSIBLE_BOX_M
from pipeline.detect.model_card import ModelCard
from pipeline.errors import LittermapError
from pipeline.train.architectures import Network
from pipeline.train.checkpoint import Checkpoint
from pipeline.train.compositing import GSD_RANGE_M, SIZE_RANGE_PX, Compositor
from pipeline.train.crops import Crops, PlainCrops, SceneMaker
from pipeline.train.export import MODEL_NAME, read_checkpoint, write_model
from pipeline.train.fine_tuning import extended
from pipeline.train.materials import Materials, gather
from pipeline.train.settings import Design, TrainSettings
from pipeline.train.thresholds import with_thresholds
from pipeline.train.trainer import Trainer

_VALIDATION_SEED = 2**31
# What may differ when a run is resumed.
_FREE_SETTINGS = {"epochs", "workers", "threads", "device", "ground_gsd", "mine_every"}


def train(datasets: Sequence[Path], folder: Path, settings: TrainSettings) -> Path:
    """Trains in `folder`, carrying on from its checkpoint if it has one, and returns the model."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="tiles-", dir=folder) as scratch:
        materials = gather(datasets, settings, Path(scratch), ("train", "val"))
        fitting = "composite" if materials["train"].can_composite else "paper"
        settings = settings.completed(settings.recipe or fitting)
        init_seeds(settings.seed)
        network, card = _starting_point(materials["train"], settings)
        crops, compositor = _crops(materials, settings, card.names)
        facts = {
            "card": card.model_dump(mode="json"),
            "settings": settings.model_dump(mode="json", exclude=_FREE_SETTINGS),
        }
        if _has_work_left(folder, facts, settings):
            (folder / MODEL_NAME).unlink(missing_ok=True)  # of a shorter run, now carried on
            Trainer(network, crops, compositor, settings, folder, facts).train()
        return _finish(folder, crops["val"])


def _finish(folder: Path, validation: Crops) -> Path:
    network, card = read_checkpoint(folder)
    write_model(network, with_thresholds(card, network, validation), folder / MODEL_NAME)
    return folder / MODEL_NAME


def _starting_point(materials: Materials, settings: TrainSettings) -> tuple[Network, ModelCard]:
    compositing = settings.recipe == "composite"
    names = materials.class_names(compositing)
    if not names:
        raise LittermapError("The data has no labelled boxes. Give a COCO or YOLO dataset.")
    if settings.fine_tune:
        return extended(settings.fine_tune, names)
    design = Design(**settings.model_dump(include=set(Design.model_fields)))
    card = ModelCard(names=names, pooled=design.arch == "litter-lite", design=design.model_dump())
    scale = _COMPOSITED_SCALE if compositing else _scale_of(materials, settings.gsd)
    return Network(design, names), card.model_copy(update=scale)


_COMPOSITED_SCALE = {
    "gsd_range_m": GSD_RANGE_M,
    "size_range_px": SIZE_RANGE_PX,
    "plausible_box_m": PLAUSIBLE_BOX_M,
}


def _scale_of(materials: Materials, gsd_m: float | None) -> dict[str, Any]:
    boxes = np.concatenate([tile.boxes for tile in materials.labelled])
    smallest, largest = np.percentile((boxes[:, 2:] - boxes[:, :2]).max(1), [2, 98])
    return {
        "gsd_range_m": (gsd_m / 1.5, gsd_m * 2) if gsd_m else None,
        "size_range_px": (float(smallest / 2), float(largest * 1.5)),
    }


def _crops(
    materials: dict[str, Materials], settings: TrainSettings, names: tuple[str, ...]
) -> tuple[dict[str, Crops], Compositor | None]:
    compositor = None
    crops = {}
    for split, some in materials.items():
        training = split == "train"
        make: SceneMaker
        if settings.recipe == "composite" and some.can_composite:
            making = Compositor(some, settings.ground_gsd, drawn=training)
            compositor = making if training else compositor
            make, count = making.scene, settings.validation_crops
        elif some.labelled and not (training and settings.recipe == "composite"):
            tiles = some.labelled + some.ground
            make, count = PlainCrops(tiles, augment=training), len(tiles)
        else:
            raise LittermapError(
                f"The data is too little for the {split} split. Give more labelled photos or, "
                "for compositing, cut-outs and backgrounds of at least two sources."
            )
        if training:
            count, seed = max(settings.crops_per_epoch or count, settings.batch or 1), settings.seed
        else:
            count, seed = min(4 * count, settings.validation_crops), _VALIDATION_SEED
        assert settings.crop_px
        crops[split] = Crops(make, names, settings.crop_px, count, seed)
    return crops, compositor


def _has_work_left(folder: Path, facts: dict[str, Any], settings: TrainSettings) -> bool:
    if (saved := Checkpoint.load(folder)) is None:
        return True
    before, now = (
        {**some["settings"], "classes": some["card"]["names"]} for some in (saved.facts, facts)
    )
    if changed := [name for name in now if before.get(name) != now[name]]:
        raise LittermapError(
            f"{folder} holds a run with other {', '.join(changed)}. "
            "Repeat its settings to resume it, or give another --out."
        )
    return not saved.facts["stopped_early"] and saved.facts["epochs_done"] < settings.epochs
