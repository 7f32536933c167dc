"""Turns users' files into validated records, and validation faults into readable errors."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pipeline import limits
from pipeline.errors import LittermapError

Model = TypeVar("Model", bound=BaseModel)
_FAULTS_SHOWN = 3


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without the mark that Windows puts first."""
    try:
        if path.stat().st_size > limits.TEXT_FILE_BYTES:
            raise LittermapError(f"{path} is over {limits.TEXT_FILE_BYTES:,} bytes. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LittermapError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise LittermapError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise LittermapError(
            f"{path} is not valid TOML: {error}. Write one `name = value` a line, with a point in "
            "decimals, and text or paths in 'single quotes'."
        ) from None


def read_json(model: type[Model], path: Path) -> Model:
    return parse_json(model, read_text(path), str(path))


def parse_json(model: type[Model], text: str, origin: str) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise _explained(model, error, origin) from None


def validated(model: type[Model], values: Mapping[str, Any], origin: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _explained(model, error, origin) from None


def _explained(model: type[BaseModel], error: ValidationError, origin: str) -> LittermapError:
    faults = [_describe(model, fault) for fault in error.errors()[:_FAULTS_SHOWN]]
    return LittermapError(f"{origin}: {'; '.join(faults)}.")


def _describe(model: type[BaseModel], fault: ErrorDetails) -> str:
    # Pydantic also names the branches of a union, which mean nothing to a user.
    name = ".".join(
        str(part) for part in fault["loc"] if not re.search(r"[\[-]\D*(float|')", str(part))
    )
    if fault["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name.lower(), model.model_fields, n=1, cutoff=0.5)
        advice = f"use '{close[0]}'" if close else f"use one of {', '.join(model.model_fields)}"
        return f"'{name}' is not known: {advice}"
    message = fault["msg"].removeprefix("Value error, ")
    if not name:
        return message
    got = "" if fault["type"] == "missing" else f" (got {str(fault['input'])[:40]!r})"
    return f"'{name}': {message}{got}"
