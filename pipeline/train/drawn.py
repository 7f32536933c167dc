"""Litter, and things that are not litter, drawn from nothing. They also furnish the demo."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from pipeline.arrays import Floats, Pixels
from pipeline.train.cutouts import Cutouts, levelled
from pipeline.train.textures import colour, smooth_noise

_LENGTH_PX = 96
Drawing = tuple[Floats, Floats]  # colour from 0 to 255, opacity from 0 to 1


def drawn_litter(rng: Generator, per_class: int) -> Cutouts:
    return {name: [_finish(*draw(rng)) for _ in range(per_class)] for name, draw in _LITTER.items()}


def drawn_clutter(rng: Generator, count: int) -> list[Pixels]:
    """Stones, leaves, flowers, sticks and glints."""
    kinds = [_stone, _stone, _stone, _leaf, _leaf, _flower, _stick, _glint]
    return [levelled(_finish(*kinds[index % len(kinds)](rng))) for index in range(count)]


def _finish(rgb: Floats, alpha: Floats) -> Pixels:
    return np.asarray(np.dstack([rgb, alpha * 255]).clip(0, 255).astype(np.uint8))


def _grid(slenderness: float) -> tuple[Floats, Floats]:
    """Along the thing from 0 to 1, and across it from -1 to 1."""
    rows = max(4, round(_LENGTH_PX / slenderness))
    along, across = np.meshgrid(np.linspace(0, 1, _LENGTH_PX), np.linspace(-1, 1, rows))
    return along, across


def _filled(like: Floats, rgb: Floats) -> Floats:
    return np.ones((*like.shape, 3), np.float32) * rgb


def _pale(rng: Generator) -> Floats:
    return colour(rng, saturation=(0, 0.12), value=(0.8, 1))


def _printed(rng: Generator, like: Floats) -> Floats:
    inks = [
        colour(rng) if rng.random() < 0.7 else _pale(rng),
        _pale(rng),
        colour(rng, value=(0.1, 1)),
    ]
    rgb = _filled(like, inks[0])
    for ink in inks[1:]:
        rgb[smooth_noise(rng, like.shape, rng.uniform(4, 16)) > rng.uniform(0.4, 1.6)] = ink
    return rgb


def _rounded(rng: Generator, rgb: Floats, across: Floats) -> tuple[Floats, Floats]:
    """Shades a cylinder; also returns where the sun glints on it."""
    sun = rng.uniform(-0.6, 0.6)
    shade = 1.08 - rng.uniform(0.05, 0.3) * np.clip(across - sun, -1.5, 1.5) ** 2
    broken = np.clip(0.6 + 0.5 * smooth_noise(rng, across.shape, 7), 0, 1)
    glint = np.exp(-(((across - sun) / 0.2) ** 2)) * broken * rng.uniform(0, 1)
    return rgb * shade[..., None] * (1 - glint[..., None]) + 255 * glint[..., None], glint


def _bottle(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(2.7, 3.9))
    neck, shoulder, waist = rng.uniform(0.38, 0.6), rng.uniform(0.2, 0.36), rng.uniform(0.86, 1)
    radius = np.interp(
        along,
        [0, 0.1, shoulder - 0.07, shoulder, 0.6, 0.96, 1],
        [neck, neck, 0.82, 1, waist, 1, 0.8],
    )
    across = across / radius
    clear = rng.random() < 0.65
    tint = colour(rng, (0.3, 0.62), (0, 0.25) if rng.random() < 0.7 else (0.4, 0.9), (0.7, 1))
    rgb = _filled(along, tint if clear else colour(rng, saturation=(0, 0.9), value=(0.3, 1)))
    ribs = np.sin(along * rng.uniform(50, 110)) * rng.uniform(0, 0.12)
    see_through = rng.uniform(0.15, 0.6) + 0.3 * across**4 + ribs
    alpha = see_through + 0.1 * smooth_noise(rng, along.shape, 5) if clear else np.ones_like(along)
    start = rng.uniform(0.1, 0.5)
    label = (along > start) & (along < start + rng.uniform(0.18, 0.8)) & (rng.random() < 0.88)
    rgb[label], alpha[label] = _printed(rng, along)[label], 1
    cap = along < 0.085
    rgb[cap], alpha[cap] = colour(rng) if rng.random() < 0.55 else _pale(rng), 1
    rgb, glint = _rounded(rng, rgb, across)
    return rgb, np.clip(alpha + glint, 0.15, 1) * (abs(across) <= 1)


def _can(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(1.7, 2.5))
    rgb = _printed(rng, along)
    rgb[abs(along - 0.5) > 0.43] = colour(rng, saturation=(0, 0.05), value=(0.65, 0.95))
    radius = np.interp(along, [0, 0.08, 0.94, 1], [0.8, 1, 1, 0.8])
    return _rounded(rng, rgb, across)[0], (abs(across) <= radius) * 1.0


def _butt(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(3, 4.5))
    rgb = _filled(along, colour(rng, (0.07, 0.11), (0.4, 0.75), (0.75, 0.95)))
    rgb[along > (rng.uniform(0.6, 0.9) if rng.random() < 0.75 else 0)] = _pale(rng)
    rgb[along > rng.uniform(0.88, 1)] = 50
    return rgb * (1 - 0.25 * across[..., None] ** 2), np.ones_like(along)


def _mask(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(2.2, 3.2))
    across = across + 0.12 * smooth_noise(rng, along.shape, 30)
    blue = colour(rng, (0.5, 0.6), (0.2, 0.55), (0.75, 1))
    cloth = [blue, blue, blue, blue, _pale(rng), colour(rng, value=(0.08, 0.2))][rng.integers(6)]
    pleats = 1 + 0.09 * np.sin(across * 9) + 0.05 * smooth_noise(rng, along.shape, 10)
    rgb = _filled(along, cloth) * pleats[..., None]
    reach = abs(along - 0.5)
    half = rng.uniform(0.3, 0.38)
    body = (reach < half) & (abs(across) < 0.92)
    loops = (abs(np.hypot((reach - half) / (0.48 - half), across / 0.7) - 1) < 0.11) & (
        reach >= half
    )
    rgb[loops | (reach > half - 0.025) | (abs(across) > 0.8)] = (cloth + 2 * _pale(rng)) / 3
    return rgb, (body | loops) * 1.0


def _box(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(1.05, 1.9))
    rgb = _filled(along, colour(rng, (0.07, 0.1), (0.3, 0.55), (0.6, 0.88)))
    rgb[along > rng.uniform(0.7, 1.1)] *= rng.uniform(0.6, 0.85)
    rgb[abs(across) < rng.uniform(0.05, 0.16)] *= rng.uniform(0.75, 1.25)
    rgb[abs(across) < 0.02] *= 0.5
    sticker = (abs(along - rng.uniform(0.2, 0.7)) < 0.12) & (abs(across - 0.55) < 0.22)
    rgb[sticker] = _printed(rng, along)[sticker]
    gaps = (abs(along - 0.5) > rng.uniform(0.3, 0.6)) & (abs(across) > rng.uniform(0.6, 1))
    return rgb * (1 + 0.03 * smooth_noise(rng, along.shape, 12))[..., None], ~gaps * 1.0


def _blob(rng: Generator, slenderness: float, roughness: float) -> Floats:
    along, across = _grid(slenderness)
    edge = np.hypot(2 * along - 1, across) + roughness * smooth_noise(rng, along.shape, 24)
    return np.asarray((edge < 0.8) * 1.0)


def _crumpled(rng: Generator, rgb: Floats) -> Floats:
    folds = abs(smooth_noise(rng, rgb.shape, 18)) + 0.5 * abs(smooth_noise(rng, rgb.shape, 8))
    light = cv2.Sobel(folds, -1, 1, 0)[..., None]
    return np.asarray(rgb * (0.92 + 0.16 * light) + 70 * np.clip(light - 0.8, 0, 1))


def _bag(rng: Generator) -> Drawing:
    alpha = _blob(rng, rng.uniform(1.05, 1.7), 0.16)
    film = [_pale(rng), colour(rng), colour(rng, value=(0.08, 0.2))][rng.integers(3)]
    return _crumpled(rng, _filled(alpha, film)), alpha


def _wrapper(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(1.1, 2.6))
    edge = np.maximum(abs(2 * along - 1), abs(across)) + 0.08 * smooth_noise(rng, along.shape, 20)
    return _crumpled(rng, _printed(rng, along)), (edge < 0.88) * 1.0


def _stone(rng: Generator) -> Drawing:
    alpha = _blob(rng, rng.uniform(1, 2), 0.07)
    grain = 0.06 * smooth_noise(rng, alpha.shape, 5) + 0.07 * smooth_noise(rng, alpha.shape, 28)
    side = np.linspace(-1, 1, len(alpha))[:, None] * rng.uniform(0, 0.3)
    rock = colour(rng, (-0.04, 0.14), (0, 0.25), (0.3, 0.88))
    return _filled(alpha, rock) * (1 + grain + side)[..., None], alpha


def _leaf(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(1.2, 3.5))
    rgb = _filled(along, colour(rng, (0.02, 0.28), (0.35, 0.9), (0.35, 0.92)))
    rgb *= (1 + 0.1 * smooth_noise(rng, along.shape, 14) + 0.08 * np.sign(across))[..., None]
    width = np.sin(np.pi * along**0.75) * (1 + rng.uniform(0, 0.25) * np.sin(along * 28))
    return rgb, (abs(across) < 0.8 * width) * 1.0


def _flower(rng: Generator) -> Drawing:
    alpha = _blob(rng, 1, 0.1) * (smooth_noise(rng, (_LENGTH_PX, _LENGTH_PX), 11) > 0)
    petals = _pale(rng) if rng.random() < 0.4 else colour(rng, (-0.25, 0.17), (0.4, 1), (0.8, 1))
    return _filled(alpha, petals), alpha


def _stick(rng: Generator) -> Drawing:
    along, across = _grid(rng.uniform(3, 6))
    bend = 0.5 * np.sin(along * rng.uniform(1, 6) + rng.uniform(0, 6))
    bark = _filled(along, colour(rng, (0.05, 0.12), (0.05, 0.45), (0.3, 0.9)))
    grain = 1 + 0.12 * smooth_noise(rng, along.shape, 5)
    return bark * grain[..., None], (abs(across - bend) < 0.45 - 0.2 * along) * 1.0


def _glint(rng: Generator) -> Drawing:
    alpha = _blob(rng, rng.uniform(1, 3), 0.15)
    specks = smooth_noise(rng, alpha.shape, 6) > 0.5
    return _filled(alpha, _pale(rng)), alpha * specks


_LITTER: dict[str, Callable[[Generator], Drawing]] = {
    "plastic_bottle": _bottle,
    "plastic_bag": _bag,
    "cardboard_box": _box,
    "metal_can": _can,
    "cigarette_butt": _butt,
    "face_mask": _mask,
    "other_litter": _wrapper,
}
