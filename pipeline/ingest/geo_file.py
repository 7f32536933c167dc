"""OpenDroneMap's `geo.txt`: a coordinate system, then a line for each photo."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan
from pathlib import Path, PurePosixPath

from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from pipeline.errors import LittermapError
from pipeline.geometry.attitude import AIRFRAME_SIGMA_DEG, GIMBAL_SIGMA_DEG, Attitude
from pipeline.geometry.photo import (
    GPS_ALTITUDE_SIGMA_M,
    HIGHEST_M,
    PLAIN_GPS_SIGMA_M,
    Pose,
    believable_m,
    bounded_sigma_m,
)
from pipeline.ingest.folder import comparable_name
from pipeline.ingest.track import Place
from pipeline.validation import read_text

_PADDING = "\"'\t,; \u00a0"  # what spreadsheets put round a cell
_NAME = re.compile(r"(.{1,500}?\.(?:jpe?g|tiff?|png))[\"']?(?=[\s,;|]|$)(.*)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d{1,2})?", re.IGNORECASE)
_UTM = re.compile(r"WGS ?84[\s,;]+UTM[\s,;]+(\d\d?) ?([NS])", re.IGNORECASE)
_LATITUDE_FIRST = re.compile(r"(?i)\b(?:lat|northing).*\b(?:lon|lng|easting)")
_COLUMNS = 8  # x, y, z, yaw, pitch, roll and two accuracies; labels may follow
_LONGEST_LINE = 5000


@dataclass(frozen=True)
class GeoFile:
    poses: dict[str, Pose]  # by `comparable_name`

    def poses_of(self, names: Sequence[str]) -> list[Pose | None]:
        """A line and a photo match by their whole names, or by a file name that no other has."""
        wanted = [comparable_name(name) for name in names]
        photos = Counter(PurePosixPath(name).name for name in wanted)
        lines = Counter(PurePosixPath(name).name for name in self.poses)
        by_file = {
            file: pose
            for name, pose in self.poses.items()
            if photos[file := PurePosixPath(name).name] == lines[file] == 1
        }
        return [self.poses.get(name) or by_file.get(PurePosixPath(name).name) for name in wanted]


def read_geo_file(path: Path) -> GeoFile:
    lines = [
        (f"{path}, line {number}", text)
        for number, line in enumerate(read_text(path).splitlines(), 1)
        if (text := line[:_LONGEST_LINE].strip(_PADDING)) and not text.startswith(("#", "sep="))
    ]
    if not (poses := _poses(lines[1:], _transformer(*lines[0])) if lines else {}):
        raise LittermapError(
            f"{path} lists no photo. After a line like EPSG:4326, give lines like: "
            "IMG_0001.JPG 8.5417 47.3769 440"
        )
    return GeoFile(poses)


def _poses(lines: Sequence[tuple[str, str]], to_lon_lat: Transformer) -> dict[str, Pose]:
    """Headings, and lines of files that are no photos, are passed over."""
    poses: dict[str, Pose] = {}
    for where, text in lines:
        if named := _NAME.match(text):
            pose = _pose(where, _numbers(where, named[2]), to_lon_lat)
            if poses.setdefault(comparable_name(named[1]), pose) != pose:
                raise LittermapError(
                    f"{where}: {named[1]} is listed twice. Give each with its folder."
                )
        elif not poses and _LATITUDE_FIRST.search(text.replace("_", " ")):
            raise LittermapError(
                f"{where}: the headings put latitude or northing first. Swap the two columns."
            )
    return poses


def _transformer(where: str, text: str) -> Transformer:
    if utm := _UTM.fullmatch(text):
        text = f"EPSG:{326 if utm[2] in 'Nn' else 327}{utm[1]:0>2}"
    try:
        # PROJ would take any other words for the name of a system, and find one that is like it.
        if re.match(r"(?i)epsg: ?\d|\+?proj=", text):
            crs = CRS(text)
            if crs.is_geographic or crs.is_projected:
                return Transformer.from_crs(crs, 4326, always_xy=True)
    except ProjError:
        pass
    raise LittermapError(
        f"{where}: {text[:40]!r} is no coordinate system. Begin the file with a line like "
        "EPSG:4326 or WGS84 UTM 32N."
    )


def _numbers(where: str, text: str) -> list[float]:
    """One for each column, NaN where unknown.

    `text` begins with the separator, so a comma anywhere else is a decimal comma.
    """
    text = text.replace("\u2212", "-").replace("\0", "?")
    separator = next((mark for mark in "\t;|," if text.lstrip(" ").startswith(mark)), None)
    cells = text.split()
    if separator:
        cells = next(csv.reader([text.lstrip(" ")], delimiter=separator, skipinitialspace=True))[1:]
    cells = [cell.strip(_PADDING) for cell in cells[:_COLUMNS]]
    numbers = []
    for place, cell in enumerate(cells):
        if len(cell) <= 40 and _NUMBER.fullmatch(cell):
            numbers.append(float(cell.replace(",", ".")))
        elif place >= 2 and cell.lower() == "nan":  # OpenDroneMap's word for unknown
            numbers.append(nan)
        elif place < 2 or _NUMBER.match(cell) or (not cell and any(cells[place:])):
            raise LittermapError(f"{where}: {cell[:40]!r} is not a number. Write it like 47.3769.")
        else:
            break
    if len(numbers) < 2:
        raise LittermapError(f"{where} has no position. Give x and y after the photo's name.")
    return numbers + [nan] * (_COLUMNS - len(numbers))


def _pose(where: str, numbers: list[float], to_lon_lat: Transformer) -> Pose:
    x, y, altitude, yaw, pitch, roll, across, up = numbers
    longitude, latitude = to_lon_lat.transform(x, y)
    if not Place(0, latitude, longitude).is_a_fix or any(abs(n) > HIGHEST_M for n in numbers[2:]):
        raise LittermapError(
            f"{where} is no place on Earth. Give longitude or easting first, then latitude or "
            "northing, in the system that the first line names, then the altitude in metres."
        )
    attitude = Attitude()
    if (yaw or pitch or roll) and not isnan(yaw + pitch + roll):  # zeros stand for unknown
        # Straight down is pitch 0, but files made from DJI's tags have -90.
        mount = (0, GIMBAL_SIGMA_DEG) if pitch < -45 else (-90, AIRFRAME_SIGMA_DEG)
        attitude = Attitude(yaw, pitch, roll, *mount)
    sigmas = PLAIN_GPS_SIGMA_M, GPS_ALTITUDE_SIGMA_M
    if not isnan(across + up):
        sigmas = bounded_sigma_m(across or sigmas[0]), bounded_sigma_m(up or sigmas[1])
    return Pose(latitude, longitude, believable_m(altitude), None, attitude, *sigmas)
