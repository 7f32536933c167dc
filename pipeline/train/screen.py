"""A network a tenth the detector's cost, which says where the detector should look."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.detect.model_card import SCREEN_CELL_PX, SMALL_THING_PX
from pipeline.train.blocks import relu_conv

_MISS_WEIGHT = 4.0
_NEVER = -1e4


class Screen(nn.Sequential):
    def __init__(self) -> None:
        logits = nn.Conv2d(48, 2, 1)
        super().__init__(
            relu_conv(3, 16, 4, 4, padding=0),
            relu_conv(16, 32, stride=2),
            relu_conv(32, 32),
            relu_conv(32, 48, stride=2),
            relu_conv(48, 48),
            relu_conv(48, 48),
            logits,
        )
        assert logits.bias is not None
        nn.init.constant_(logits.bias, -4)


def screen_loss(logits: Tensor, batch: dict[str, Tensor], wanted: Tensor | float = 1.0) -> Tensor:
    """One of the four cells round each wanted thing must fire, and none clear of all things."""
    side = logits.shape[-1] * SCREEN_CELL_PX
    cells = (torch.arange(logits.shape[-1], device=logits.device) + 0.5) * SCREEN_CELL_PX
    boxes, owners = batch["bboxes"] * side, batch["batch_idx"].long()
    offsets = (cells - boxes[:, :2, None]).abs()

    def within(reach: Tensor) -> Tensor:
        close = offsets <= reach[..., None]
        return close[:, 1, :, None] & close[:, 0, None, :]

    near = within(torch.full_like(boxes[:, 2:], SCREEN_CELL_PX))
    # A small thing is whole in a large window too, so either output will do for it.
    small = boxes[:, 2:].amax(1) <= SMALL_THING_PX
    allowed = near[:, None] & torch.stack([small, torch.ones_like(small)], 1)[..., None, None]
    best = logits[owners].masked_fill(~allowed, _NEVER).flatten(1).logsumexp(1)

    touched = within((boxes[:, 2:] / 2).clamp(min=SCREEN_CELL_PX))
    excused = torch.stack([touched, touched & ~small[:, None, None]], 1)
    clear = torch.zeros_like(logits).index_add_(0, owners, excused.to(logits.dtype)) == 0
    missed, raised = (
        (wanted * functional.softplus(-best)).sum(),
        functional.softplus(logits[clear]).sum(),
    )
    return (_MISS_WEIGHT * missed + raised) / max(1, len(boxes))
