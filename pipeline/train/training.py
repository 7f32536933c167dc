"""One training run, from dataset folders to a checkpoint."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ultralytics.utils.torch_utils import init_seeds

from pipeline.detect.classes import PLAUSIBLE_BOX_M
from pipeline.detect.model_card import ModelCard
from pipeline.errors import LittermapError
from pipeline.train.architectures import Network
from pipeline.train.checkpoint import Checkpoint
from pipeline.train.compositing import GSD_RANGE_M, SIZE_RANGE_PX, Compositor
from pipeline.train.crops import Crops, PlainCrops, SceneMaker
from pipeline.train.materials import Materials, gather
from pipeline.train.settings import Design, TrainSettings
from pipeline.train.trainer import Trainer

log = logging.getLogger(__name__)
_VALIDATION_SEED = 2**31


def train(datasets: Sequence[Path], folder: Path, settings: TrainSettings) -> None:
    """Trains into `folder`, carrying on from the checkpoint there if there is one."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="tiles-", dir=folder) as scratch:
        materials = gather(datasets, settings, Path(scratch), ("train", "val"))
        training = materials["train"]
        settings = settings.completed(settings.recipe or ("composite" if training.can_composite else "paper"))
        compositing = settings.recipe == "composite"
        names = training.class_names(compositing)
        design = Design(**settings.model_dump(include=set(Design.model_fields)))
        card = ModelCard(names=names, gsd_range_m=GSD_RANGE_M, size_range_px=SIZE_RANGE_PX, plausible_box_m=PLAUSIBLE_BOX_M, pooled=design.arch=="litter-lite", design=design.model_dump())
        init_seeds(settings.seed)
        compositor = Compositor(training, settings.ground_gsd, drawn=True)
        val = Compositor(materials["val"], settings.ground_gsd, drawn=False)
        crops = {"train": Crops(compositor.scene, names, settings.crop_px, settings.crops_per_epoch, settings.seed),
                 "val": Crops(val.scene, names, settings.crop_px, settings.validation_crops, _VALIDATION_SEED)}
        Trainer(Network(design, names), crops, compositor, settings, folder, {"card": card.model_dump()}).train()
