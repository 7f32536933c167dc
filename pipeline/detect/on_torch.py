"""Runs a model on a CUDA or Apple GPU."""

import threading

import torch

from pipeline.arrays import Floats, Pixels
from pipeline.detect.model_file import ModelFile
from pipeline.train.export import network_of, read_ultralytics

_MOST_CANDIDATES = 4096  # in one tile


class TorchRuntime:
    tile_px = 1856
    batch_px = 8_000_000
    can_screen = False  # a GPU searches every pixel faster than photos can be decoded

    def __init__(self, model: ModelFile, device: str) -> None:
        self.name, self._device = f"torch {device}", torch.device(device)
        network = network_of(model) if model.card.design else read_ultralytics(model.path)[0]
        self._network = network.fuse(verbose=False).eval().to(self._device)
        self._turn = threading.Lock()  # Ultralytics' head keeps its anchors between calls

    @torch.inference_mode()
    def detect(self, batch: Pixels) -> Floats:
        with self._turn:
            images = torch.from_numpy(batch).to(self._device).permute(0, 3, 1, 2) / 255
            output = self._network(images)[0]
            # Only the likeliest anchors are worth copying back.
            best = output[:, 4:].sum(1).topk(min(_MOST_CANDIDATES, output.shape[2])).indices
            chosen: Floats = output.take_along_dim(best[:, None], 2).cpu().numpy()
        return chosen

    def screen(self, batch: Pixels) -> Floats:
        raise NotImplementedError
