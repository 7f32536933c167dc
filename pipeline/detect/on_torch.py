"""Runs a model on a CUDA or Apple GPU."""

import threading
from typing import Any

import torch

from pipeline.arrays import Floats, Pixels
from pipeline.detect.model_file import ModelFile
from pipeline.train.export import network_of, read_ultralytics

_MOST_CANDIDATES = 4096  # in one tile


class TorchRuntime:
    tile_px = 1856
    batch_px = 8_000_000
    screens_first = False  # a GPU searches every pixel faster than photos can be decoded

    def __init__(self, model: ModelFile, device: str) -> None:
        self._device = torch.device(device)
        network = network_of(model) if model.card.design else read_ultralytics(model.path)[0]
        self._network: Any = network.fuse(verbose=False).eval().to(self._device)
        self._turn = threading.Lock()  # Ultralytics' head keeps its anchors between calls

    @torch.inference_mode()
    def detect(self, batch: Pixels) -> Floats:
        images = self._images(batch)
        with self._turn:  # only while the work is queued, so the next batch follows at once
            output = self._network(images)[0]
        # Only the likeliest anchors are worth copying back.
        best = output[:, 4:].sum(1).topk(min(_MOST_CANDIDATES, output.shape[2])).indices
        chosen: Floats = output.take_along_dim(best[:, None], 2).cpu().numpy()
        return chosen

    @torch.inference_mode()
    def screen(self, batch: Pixels) -> Floats:
        logits: Floats = self._network.screen(self._images(batch)).cpu().numpy()
        return logits

    @torch.inference_mode()
    def verify(self, batch: Pixels) -> Floats:
        verdicts: Floats = self._network.verifier(self._images(batch)).cpu().numpy()
        return verdicts

    def _images(self, batch: Pixels) -> torch.Tensor:
        return torch.from_numpy(batch).to(self._device).permute(0, 3, 1, 2) / 255
