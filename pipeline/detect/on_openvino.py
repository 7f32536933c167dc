"""Runs a model on the CPU, in bfloat16 where the chip has it."""

import os
import threading
from typing import Any

import numpy as np
import openvino
from openvino.preprocess import PrePostProcessor

from pipeline.arrays import Floats, Pixels
from pipeline.detect.model_card import SCREEN_OUTPUT, VERDICT_OUTPUT
from pipeline.detect.model_file import ModelFile
from pipeline.errors import LittermapError
from pipeline.parallel import worker_count

# OpenVINO must know of a limit set on oneDNN, or it asks for kernels that oneDNN withholds.
if limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):
    os.environ.setdefault("OV_CPU_MAX_ISA", limit)


class OpenVinoRuntime:
    tile_px = 1088
    batch_px = 150_000
    screens_first = True

    def __init__(self, model: ModelFile) -> None:
        # Its table of types is built on first use, and two threads that do so together deadlock.
        openvino.Type.u8.to_dtype()
        core = openvino.Core()
        config: dict[str, Any] = {"NUM_STREAMS": worker_count(), "ENABLE_CPU_PINNING": False}
        self._classes = len(model.card.names)
        try:
            graph = core.read_model(model.onnx)
            self._detector = _Network(core, graph, 0, 0, config)
            if model.card.screen_logit is not None:
                self._screen = _Network(core, graph, 0, SCREEN_OUTPUT, config)
            if model.card.candidate_score is not None:
                self._verifier = _Network(core, graph, 1, VERDICT_OUTPUT, config)
        except RuntimeError as error:
            raise LittermapError(f"OpenVINO cannot run {model.path}. Export it again.") from error
        self._fixed_batch = graph.input(0).partial_shape[0].get_max_length()
        self._path = model.path

    def detect(self, batch: Pixels) -> Floats:
        if self._fixed_batch > 0:
            alone = (np.repeat(one[None], self._fixed_batch, 0) for one in batch)
            return self._standard(np.stack([self._detector(one)[0] for one in alone]))
        return self._standard(self._detector(batch))

    def screen(self, batch: Pixels) -> Floats:
        return self._screen(batch)

    def verify(self, batch: Pixels) -> Floats:
        return self._verifier(batch)

    def _standard(self, output: Floats) -> Floats:
        if output.ndim == 3 and output.shape[1] == 4 + self._classes:
            return output
        if output.ndim != 3 or output.shape[2] != 6:
            raise LittermapError(f"{self._path} is no YOLO detector. Export one with Ultralytics.")
        # Models with their own suppression list corners, score and class.
        low, high, scores, classes = np.split(output, [2, 4, 5], axis=2)
        table = [(low + high) / 2, high - low, scores * (classes == np.arange(self._classes))]
        return np.concatenate(table, axis=2).transpose(0, 2, 1)


class _Network:
    """One output of a graph, with only the layers that lead to it."""

    def __init__(
        self, core: Any, graph: Any, input_: int, output: int | str, config: dict[str, Any]
    ) -> None:
        copy = graph.clone()
        steps = PrePostProcessor(
            openvino.Model([copy.output(output).node], [copy.input(input_).node])
        )
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(
            openvino.Layout("NHWC")
        )
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type().scale(255.0)
        steps.output().tensor().set_element_type(openvino.Type.f32)
        self._compiled = core.compile_model(steps.build(), "CPU", config)
        self._threads = threading.local()

    def __call__(self, batch: Pixels) -> Floats:
        if not hasattr(self._threads, "request"):
            self._threads.request = self._compiled.create_infer_request()
        output: Floats = self._threads.request.infer([batch], share_inputs=True)[0]
        return output
