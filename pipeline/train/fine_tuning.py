"""Starts a training run from a finished model, adding the classes that it lacks."""

from pathlib import Path

from pipeline.detect.model_card import ModelCard
from pipeline.detect.model_file import open_model
from pipeline.train.architectures import Network
from pipeline.train.export import network_of

BUNDLED_WORD = "bundled"


def extended(source: Path, names: tuple[str, ...]) -> tuple[Network, ModelCard]:
    model = open_model(None if source == Path(BUNDLED_WORD) else source)
    old = network_of(model)
    all_names = (*model.card.names, *(name for name in names if name not in model.card.names))
    network = Network(old.design, all_names)
    weights = network.state_dict()
    for name, learnt in old.state_dict().items():
        # New classes only add rows and columns to the head.
        weights[name][tuple(map(slice, learnt.shape))] = learnt
    return network, model.card.model_copy(update={"names": all_names, "screen_logit": None})
