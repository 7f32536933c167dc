"""Runs a model on the CPU, in 8-bit integers if it allows, else in bfloat16 or float32."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import numpy as np
import openvino
from openvino.passes import ConstantFolding, Manager
from openvino.preprocess import PrePostProcessor

from pipeline.arrays import Floats, Pixels
from pipeline.detect.model_card import SCREEN_OUTPUT, VERDICT_OUTPUT
from pipeline.detect.model_file import CORE, ModelFile
from pipeline.detect.rounding import round_to_bytes
from pipeline.errors import LittermapError
from pipeline.parallel import worker_count

_SHAPES_KEPT = 6


class OpenVinoRuntime:
    tile_px = 1088
    batch_px = 150_000
    screens_first = True

    def __init__(self, model: ModelFile, exact: bool) -> None:
        # Its table of types is built on first use, and two threads that do so together deadlock.
        openvino.Type.u8.to_dtype()
        self._classes, self._path, self._graph = len(model.card.names), model.path, model.graph
        self._ranges = {} if exact else model.card.ranges
        self._config: dict[str, Any] = {"NUM_STREAMS": worker_count(), "ENABLE_CPU_PINNING": False}
        if exact or self._ranges:
            self._config["INFERENCE_PRECISION_HINT"] = "f32"
        pool = ThreadPoolExecutor()  # so that the first photo is screened meanwhile
        self._detector = pool.submit(self._compiled, 0)
        if model.card.candidate_score is not None:
            self._verifier = pool.submit(self._compiled, VERDICT_OUTPUT)
        pool.shutdown(wait=False)
        self._fixed_batch = self._graph.input(0).partial_shape[0].get_max_length()
        # Only with a fixed shape are pixels read where they lie, which halves the screen's time.
        self._screen_for = lru_cache(_SHAPES_KEPT)(partial(self._compiled, SCREEN_OUTPUT))
        self._compiling = threading.Lock()

    def _compiled(self, output: int | str, shape: tuple[int, ...] | None = None) -> "_Network":
        try:
            network = part_of(self._graph, output)
            if self._ranges:
                round_to_bytes(network, self._ranges)
            return _Network(network, shape, self._config)
        except (RuntimeError, KeyError) as error:
            raise LittermapError(f"OpenVINO cannot run {self._path}. Export it again.") from error

    def detect(self, batch: Pixels) -> Floats:
        detector = self._detector.result()
        if self._fixed_batch > 0:
            alone = (np.repeat(one[None], self._fixed_batch, 0) for one in batch)
            return self._standard(np.stack([detector(one)[0] for one in alone]))
        return self._standard(detector(batch))

    def screen(self, batch: Pixels) -> Floats:
        with self._compiling:
            screen = self._screen_for(batch.shape)
        return screen(batch)

    def verify(self, batch: Pixels) -> Floats:
        return self._verifier.result()(batch)

    def _standard(self, output: Floats) -> Floats:
        if output.ndim == 3 and output.shape[1] == 4 + self._classes:
            return output
        if output.ndim != 3 or output.shape[2] != 6:
            raise LittermapError(f"{self._path} is no YOLO detector. Export one with Ultralytics.")
        # Models with their own suppression list corners, score and class.
        low, high, scores, classes = np.split(output, [2, 4, 5], axis=2)
        table = [(low + high) / 2, high - low, scores * (classes == np.arange(self._classes))]
        return np.concatenate(table, axis=2).transpose(0, 2, 1)


def part_of(graph: Any, output: int | str) -> Any:
    """One output of a graph, with only the layers that lead to it, and its weights in float32."""
    copy = graph.clone()
    input_ = copy.input(1 if output == VERDICT_OUTPUT else 0)
    part = openvino.Model([copy.output(output).node], [input_.node])
    passes = Manager()
    passes.register_pass(ConstantFolding())
    passes.run_passes(part)
    return part


class _Network:
    """Takes RGB bytes, from any thread."""

    def __init__(self, network: Any, shape: tuple[int, ...] | None, config: dict[str, Any]) -> None:
        steps = PrePostProcessor(network)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(
            openvino.Layout("NHWC")
        )
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type().scale(255.0)
        steps.output().tensor().set_element_type(openvino.Type.f32)
        network = steps.build()
        if shape:
            network.reshape(list(shape))
        self._compiled = CORE.compile_model(network, "CPU", config)
        self._threads = threading.local()

    def __call__(self, batch: Pixels) -> Floats:
        if not hasattr(self._threads, "request"):
            self._threads.request = self._compiled.create_infer_request()
        output: Floats = self._threads.request.infer([batch], share_inputs=True)[0]
        return output
