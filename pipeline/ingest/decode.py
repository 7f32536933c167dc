"""The one decoder: RGB, in the pixels of the file as stored, whatever its orientation tag says."""

import io
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags
from PIL.TiffImagePlugin import TiffImageFile

from pipeline.arrays import Pixels
from pipeline.errors import UnusablePhoto

_DAMAGED = "its picture is damaged or cut short; copy it from the card again"
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it warns of each unknown tag


def decode(path: Path) -> Pixels:
    data = path.read_bytes()
    if data.startswith(b"\xff\xd8"):
        return _decode_jpeg(data)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if pixels is None:
        raise UnusablePhoto(_DAMAGED)
    return _turned_back(pixels, data) if data.startswith((b"II", b"MM")) else pixels


def _turned_back(pixels: Pixels, tiff: bytes) -> Pixels:
    """OpenCV applies a TIFF's orientation tag even when told not to."""
    orientation = TiffImageFile(io.BytesIO(tiff)).tag_v2.get(ExifTags.Base.Orientation)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    flipped = {2: (1,), 3: (0, 1), 4: (0,), 6: (0,), 7: (0, 1), 8: (1,)}.get(orientation or 1, ())
    return np.ascontiguousarray(np.flip(pixels, flipped))


def _decode_jpeg(data: bytes) -> Pixels:
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data)
    except ValueError as error:
        # Some cameras pad between segments, which harms no pixel.
        if "extraneous bytes" not in str(error):
            raise UnusablePhoto(_DAMAGED) from None
        pixels = simplejpeg.decode_jpeg(data, strict=False)
    return pixels


def encode_jpeg(pixels: Pixels, quality: int = 85) -> bytes:
    return bytes(
        simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420")
    )


def reduced(pixels: Pixels, factor: int) -> Pixels:
    """Averages blocks of pixels. Rows and columns that do not fill a block are dropped."""
    while factor > 1:
        step = 2 if factor % 2 == 0 else factor  # halving has a much faster path
        rows, columns = (max(1, side // step) for side in pixels.shape[:2])
        whole = pixels[: rows * step, : columns * step]
        pixels, factor = (
            cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA),
            factor // step,
        )
    return pixels
