"""Sets a trained model's thresholds from how it does on validation crops."""

import numpy as np
import torch
from torch.nn import functional

from pipeline.arrays import Floats
from pipeline.detect.boxes import centres, from_output, ious, one_per_thing
from pipeline.detect.model_card import SCREEN_CELL_PX, ModelCard
from pipeline.train.architectures import Network
from pipeline.train.crops import Crops

_LEAST_SCORE = 0.05
_RECALL_WEIGHT = 0.7  # the beta of an F-score: a false alarm costs a crew more than a miss
_SCREEN_LOSES = 0.003  # of what the detector would have found
_LOOSE_IOU = 0.3


@torch.inference_mode()
def with_thresholds(card: ModelCard, network: Network, crops: Crops) -> ModelCard:
    rows, things = [], 0
    for index in range(len(crops)):
        scene = crops[index]
        things += len(scene.boxes)
        image = torch.from_numpy(scene.pixels.copy())[None].permute(0, 3, 1, 2) / 255
        found = one_per_thing(from_output(network(image)[0].numpy(), card.pooled, _LEAST_SCORE)[1])
        right = np.zeros(len(found), bool)
        for matches in ious(scene.boxes, found.corners) > _LOOSE_IOU:
            right[np.flatnonzero(matches & ~right)[:1]] = True
        logits = _logits_near(network.screen(image), found.corners) if network.screen else 0 * right
        rows.append(np.column_stack([found.scores, right, logits]))
    table = np.concatenate(rows)
    scores, right, logits = table[np.argsort(-table[:, 0])].T
    if not right.any():
        return card
    hits, raised = np.cumsum(right), np.arange(1, len(right) + 1)
    best = np.argmax(hits / (_RECALL_WEIGHT**2 * things + raised))
    chosen = {"threshold": round(float(np.clip(scores[best], _LEAST_SCORE, 0.95)), 2)}
    if network.screen:
        needed = logits[: best + 1][right[: best + 1] > 0]
        chosen["screen_logit"] = round(float(np.quantile(needed, _SCREEN_LOSES)), 2)
    return card.model_copy(update=chosen)


def _logits_near(logits: torch.Tensor, corners: Floats) -> Floats:
    """The highest of the four cells round each box's centre."""
    best = functional.max_pool2d(logits[0].amax(0, keepdim=True), 2, 1, 1)[0].numpy()
    cells = np.round(centres(corners) / SCREEN_CELL_PX).astype(int).clip(0, len(best) - 1)
    return np.asarray(best[cells[:, 1], cells[:, 0]])
