"""Time and peak memory of a long simulated flight of small frames, beside one a tenth as long.

python -m benchmarks.large_flight [PHOTOS]

The true boxes stand in for the detector, whose cost is the same for every photo.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.command import WORK, littermap
from pipeline.simulate.flight import Simulated

_STAGES = ("detect", "align", "merge")


def row(photos: int) -> str:
    flight = Simulated(WORK / f"flight-{photos}")
    if not flight.boxes.exists():  # it is written last
        small = ("--width", 640, "--height", 480, "--gsd", 0.02)
        littermap("simulate", "--out", flight.folder, "--photos", photos, *small)
    with tempfile.TemporaryDirectory() as out:
        cost = littermap("run", flight.photos, "--out", out, "--detections", flight.boxes)
        summary = json.loads(Path(out, "photos/latest/summary.json").read_bytes())
    true = len({box["item"] for box in json.loads(flight.boxes.read_bytes())["annotations"]})
    seconds = [*(summary["seconds"][stage] for stage in _STAGES), cost.seconds]
    times = " | ".join(f"{some:.1f} s" for some in seconds)
    return f"| {photos} | {summary['items']} of {true} | {times} | {cost.peak_gb:.2f} GB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=int, nargs="?", default=2000)
    photos = parser.parse_args().photos
    print("| Photos | Items | Decode and features | Align | Merge | Whole run | Peak memory |")
    print("| --- " * 7 + "|")
    for count in (max(photos // 10, 1), photos):
        print(row(count), flush=True)


if __name__ == "__main__":
    main()
