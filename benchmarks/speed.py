"""littermap beside SAHI on 20 MP photos, with the recall of the same run."""

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.big_photos import GSD_M, simulated_flight, write_photos
from benchmarks.command import WORK, littermap, reference_data
from pipeline.detect.boxes import ious

AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"}
FLIGHT_PHOTOS = 200
ROUNDS = 5  # in turn with the peer, since a shared machine's speed drifts


def peer_seconds(photos: Path, count: int, environment: dict) -> float:
    script = Path(__file__).with_name("peers") / "sahi_openvino.py"
    command = [".venv-peers/bin/python", script, WORK, *sorted(photos.glob("*.jpg"))[:count]]
    printed = subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    result = json.loads(printed.stdout.splitlines()[-1])
    title = f"SAHI{' held to AVX2' * bool(environment)}, batch {result['batch']}"
    print(f"| {title} | {result['seconds']:.2f} | 1 | | | |", flush=True)
    return result["seconds"]


def boxes_by_photo(file: Path) -> dict:
    coco = json.loads(file.read_text())
    spans = {
        image["file_name"]: np.reshape(
            [a["bbox"] for a in coco["annotations"] if a["image_id"] == image["id"]], (-1, 4)
        )
        for image in coco["images"]
    }
    return {name: np.hstack([s[:, :2], s[:, :2] + s[:, 2:]]) for name, s in spans.items()}


def detect(title: str, labels: Path, peer: float, *flags: str, environment=None) -> None:
    out = WORK / "boxes.json"
    cost = littermap(
        "detect", labels.parent, "--gsd", GSD_M, "--out", out, *flags, environment=environment
    )
    truth, found = boxes_by_photo(labels), boxes_by_photo(out)
    hits = np.concatenate([(ious(truth[name], found[name]) >= 0.5).any(1) for name in truth])
    extra = (sum(map(len, found.values())) - hits.sum()) / len(truth)
    each = cost.seconds / len(truth)
    figures = f"{each:.3f} | {peer / each:.1f} | {hits.mean():.3f} | {extra:.1f}"
    print(f"| {title} | {figures} | {cost.peak_gb:.2f} |", flush=True)


def whole_run(reference: Path, peer: float) -> dict:
    flight, out = simulated_flight(reference, FLIGHT_PHOTOS), WORK / "runs"
    photos = sorted(flight.photos.iterdir())
    megabytes = np.mean([path.stat().st_size for path in photos]) / 1e6
    shutil.rmtree(out, ignore_errors=True)
    cost = littermap("run", flight.photos, "--out", out, "--name", "flight")
    each = cost.seconds / FLIGHT_PHOTOS
    title = f"`littermap run`, {FLIGHT_PHOTOS} simulated photos of {megabytes:.0f} MB"
    print(f"| {title} | {each:.3f} | {peer / each:.1f} | | | {cost.peak_gb:.2f} |")
    return json.loads((out / "flight/latest/summary.json").read_text())["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the main comparison")
    quick, reference = parser.parse_args().quick, reference_data()
    sparse = write_photos(reference, WORK / "sparse", 60, 6)
    print(
        "| Work | Seconds a photo | Speed against SAHI | Recall | Other boxes a photo | Peak GB |"
    )
    print("| --- " * 6 + "|")
    for _ in range(ROUNDS):
        peer = peer_seconds(sparse.parent, 5, {})
        detect("`littermap detect`", sparse, peer)
        if quick:
            return
        seconds = whole_run(reference, peer)
    detect("The same with `--no-screen`", sparse, peer, "--no-screen")
    detect("300 pieces a photo", write_photos(reference, WORK / "littered", 16, 300), peer)
    slow_peer = peer_seconds(sparse.parent, 1, AVX2)
    detect("`littermap detect` held to AVX2", sparse, slow_peer, environment=AVX2)
    print("\nThe last whole run's seconds by stage:", seconds)
    photo = min(simulated_flight(reference, FLIGHT_PHOTOS).photos.iterdir())
    one = littermap("run", photo, "--out", WORK / "runs/one")
    print(f"`littermap run` on one of its photos: {one.seconds:.1f} s")
    print(f"`littermap --help`: {littermap('--help').seconds:.2f} s")


if __name__ == "__main__":
    main()
