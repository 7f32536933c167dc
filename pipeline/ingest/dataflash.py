"""ArduPilot's onboard `.bin` logs."""

from math import isfinite, nan
from pathlib import Path
from typing import Any

from pymavlink.DFReader import DFReader_binary

from pipeline.errors import LittermapError
from pipeline.ingest.mavlink import Readings
from pipeline.ingest.track import Place, Track, Turn

_FIRST_BYTES = b"\xa3\x95\x80"  # a record of the kind that describes the others
_THREE_D_FIX = 3


class _Reader(DFReader_binary):  # type: ignore[misc]
    def recv_msg(self) -> Any:
        """pymavlink reads a record for ever if its format gives it no length."""
        before, record = self.offset, super().recv_msg()
        if record is not None and self.offset <= before:
            raise ValueError("a record has no length")
        return record


def read_dataflash(path: Path) -> Track:
    with path.open("rb") as file:
        if file.read(len(_FIRST_BYTES)) != _FIRST_BYTES:
            raise LittermapError(f"{path} is not an ArduPilot log. Give the log of the flight.")
    try:
        with _Reader(str(path)) as log:
            track = _readings(log).track()
    except Exception as error:  # pymavlink raises all kinds on a damaged table of formats
        raise LittermapError(f"{path} is damaged. Download it from the aircraft again.") from error
    if track is None:
        raise LittermapError(f"{path} holds no GPS record with a fix. Give the log of the flight.")
    return track


def _readings(log: Any) -> Readings:
    readings, raw, fused = Readings(), [], []
    while record := log.recv_match(type=["GPS", "POS", "ATT", "MNT"]):
        kind, seconds, values = record.get_type(), record._timestamp, record.to_dict()
        if values.get("I", 0):  # a second receiver or mount
            continue
        if kind == "ATT":
            readings.add_airframe(seconds, values["Yaw"], values["Pitch"], values["Roll"])
        elif kind == "MNT" and "YawE" in values:
            from_north = isfinite(values["YawE"])
            yaw = values["YawE" if from_north else "YawB"]
            turn = Turn.of_gimbal(seconds, yaw, values["Pitch"], values["Roll"])
            readings.add_gimbal(kind, turn, from_north)
        elif kind == "POS":
            fused.append(_place(seconds, values))
        elif kind == "GPS" and values["Status"] >= _THREE_D_FIX:
            raw.append(_place(seconds, values))
    readings.places.extend(fused or raw)
    return readings


def _place(seconds: float, values: dict[str, Any]) -> Place:
    height = next((values[key] for key in ("RelHomeAlt", "RelAlt", "RAlt") if key in values), nan)
    return Place(seconds, values["Lat"], values["Lng"], values["Alt"], height)
