"""Variations on Ultralytics' detection loss."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.utils.loss import BboxLoss, v8DetectionLoss
from ultralytics.utils.metrics import bbox_iou


class _PlainIouBoxLoss(BboxLoss):
    def forward(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        _, predicted, _, wanted, scores, total_score, assigned, *_ = inputs
        iou = bbox_iou(predicted[assigned], wanted[assigned], xywh=False)
        loss = ((1 - iou) * scores[assigned].sum(-1, keepdim=True)).sum() / total_score
        return loss, super().forward(*inputs)[1]


class PlainIouLoss(v8DetectionLoss):
    """The ablation's baseline: YOLOv8's own loss is already CIoU."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        self.bbox_loss = _PlainIouBoxLoss(self.reg_max).to(self.device)


class _LitterThenKind(nn.Module):
    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        litter = functional.binary_cross_entropy_with_logits(
            logits[..., -1], targets.sum(-1), reduction="none"
        )
        kind = -(targets[..., :-1] * logits[..., :-1].log_softmax(-1)).sum(-1)
        return litter + 0.5 * kind


class PooledLoss(v8DetectionLoss):
    """Asks first whether a thing is litter (the classes' summed odds), and then of what kind.

    So doubt between two kinds does not lower the score, and boxes of unknown kind still teach.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        self.assigner.num_classes = self.nc + 1
        self.bce = _LitterThenKind()  # type: ignore[assignment]

    def loss(self, preds: dict[str, Tensor], batch: dict[str, Tensor]) -> Any:
        scores = torch.cat([preds["scores"], preds["scores"].logsumexp(1, keepdim=True)], 1)
        labels = torch.where(batch["kind_known"], batch["cls"], self.nc)
        return super().loss({**preds, "scores": scores}, {**batch, "cls": labels})
