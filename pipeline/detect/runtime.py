"""Chooses what runs a model."""

import platform
import shutil
from typing import Protocol

from pipeline.arrays import Floats, Pixels
from pipeline.detect.model_file import ModelFile
from pipeline.errors import LittermapError
from pipeline.settings import Device


class Runtime(Protocol):
    """Takes batches of RGB bytes, from any thread."""

    tile_px: int  # the side of a tile that it runs well
    batch_px: int  # and the pixels in a batch
    screens_first: bool  # whether that saves it time

    def detect(self, batch: Pixels) -> Floats: ...

    def screen(self, batch: Pixels) -> Floats: ...

    def verify(self, batch: Pixels) -> Floats: ...


def runtime_for(model: ModelFile, device: Device, exact: bool = False) -> Runtime:
    """With `exact`, a CPU too works in float32."""
    in_torch = model.card.design is not None or model.path.suffix.lower() == ".pt"
    gpu = _gpu() if device != "cpu" and in_torch else None
    if device not in ("auto", "cpu", gpu):
        cause = "torch finds no such device" if in_torch else f"{model.path} runs on the CPU only"
        raise LittermapError(f"Cannot use {device}: {cause}. Leave the device setting out.")
    if gpu:
        from pipeline.detect.on_torch import TorchRuntime

        return TorchRuntime(model, gpu)
    from pipeline.detect.on_openvino import OpenVinoRuntime

    return OpenVinoRuntime(model, exact)


def _gpu() -> str | None:
    # Importing torch takes seconds, so it is asked only where there may be a GPU.
    if not (
        shutil.which("nvidia-smi") or (platform.system(), platform.machine()) == ("Darwin", "arm64")
    ):
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else None
