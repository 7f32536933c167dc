"""Opens a model file without letting it run code or read other files."""

import ast
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from pipeline.cache import file_digest, key_of
from pipeline.detect.model_card import METADATA_KEY, ModelCard
from pipeline.errors import LittermapError
from pipeline.offline import CACHE_FOLDER
from pipeline.validation import parse_json

BUNDLED = Path(__file__).with_name("weights") / "litter.onnx"
_LARGEST_BYTES = 1_000_000_000


@dataclass(frozen=True)
class ModelFile:
    path: Path
    onnx: bytes
    card: ModelCard
    fixed_size: tuple[int, int] | None  # width and height, where the network takes no other


def model_digest(path: Path | None) -> str:
    return file_digest(_checked(path or BUNDLED))


def _checked(path: Path) -> Path:
    if not path.is_file():
        raise LittermapError(f"The model {path} does not exist. Check the path.")
    if path.stat().st_size > _LARGEST_BYTES:
        raise LittermapError(f"{path} is over {_LARGEST_BYTES:,} bytes. Use a smaller model.")
    return path


def open_model(path: Path | None, digest: str | None = None) -> ModelFile:
    """With `digest`, a file that has since been replaced is refused."""
    path, found = path or BUNDLED, model_digest(path)
    if digest not in (None, found):
        raise LittermapError(
            f"{path} changed during the run, or differs between machines. Run again."
        )
    if path.suffix.lower() != ".pt":
        return _parsed(path, path.read_bytes())
    converted = CACHE_FOLDER / "models" / f"{key_of(found)}.onnx"
    if not converted.is_file():
        from pipeline.train.export import read_ultralytics, write_model

        write_model(*read_ultralytics(path), converted)
    return _parsed(path, converted.read_bytes())


def _parsed(path: Path, data: bytes) -> ModelFile:
    try:
        model = onnx.load_model_from_string(data)
        dimensions = model.graph.input[0].type.tensor_type.shape.dim
        _, channels, height, width = (one.dim_value for one in dimensions)
    except (DecodeError, IndexError, ValueError):
        raise LittermapError(f"{path} is no detection model. Give an .onnx or .pt file.") from None
    if _names_another_file(model):
        raise LittermapError(f"{path} refers to other files. Export it as a single file.")
    if channels != 3:
        raise LittermapError(f"{path} does not take colour pictures. Give a model that does.")
    notes = {entry.key: entry.value for entry in model.metadata_props}
    ours = notes.get(METADATA_KEY)
    card = parse_json(ModelCard, ours, str(path)) if ours else _ultralytics_card(path, notes)
    return ModelFile(path, data, card, (width, height) if width and height else None)


def _names_another_file(message: object) -> bool:
    """Tensors may lie anywhere in the file, in attributes and nested graphs too."""
    if isinstance(message, onnx.TensorProto):
        return bool(message.external_data) or message.data_location == onnx.TensorProto.EXTERNAL
    return any(
        _names_another_file(inner)
        for field, value in message.ListFields()  # type: ignore[attr-defined]
        if field.message_type
        for inner in ([value] if hasattr(value, "ListFields") else value)
    )


def _ultralytics_card(path: Path, notes: dict[str, str]) -> ModelCard:
    if notes.get("task", "detect") != "detect":
        raise LittermapError(f"{path} is a {notes['task']} model. Give a detection model.")
    try:
        names = ast.literal_eval(notes["names"][:1_000_000])
        return ModelCard(names=tuple(str(names[index]) for index in range(len(names))))
    except (KeyError, ValueError, SyntaxError, TypeError, RecursionError):
        raise LittermapError(f"{path} lists no class names. Export it with Ultralytics.") from None
