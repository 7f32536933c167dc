"""Damages photos' headers at random. Each must be read sanely or refused with a reason.

python -m tests.fuzz.photo_tags SECONDS [MORE_PHOTOS...]
"""

import argparse
import contextlib
import math
import random
import re
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

from pipeline.errors import UnusablePhoto
from pipeline.ingest import makers
from pipeline.ingest.optics import tagged_lens
from pipeline.ingest.tags import read_tags
from tests.tagged_files import attributes, dji, write, xmp

_HEADER_BYTES = 100_000
_ODD = (b"0", b"-1", b"1e999", b"1e11", b"1e-99", b"nan", b"0/0", b"1,5", b"\xff", b"<", b"&", b'"')


def seeds(folder):
    rtk = dji(DewarpData="2018-09-07;250,250,1,2,-0.2,0.1,0,0,0", RtkFlag=50, RtkStdLon=0.01)
    lens = {"PrincipalPoint": "3.0,2.2", "PerspectiveDistortion": "0.1,-0.4,0.4,0,0"}
    pix4d = xmp(attributes("Camera", Yaw=10, Pitch=2, PerspectiveFocalLength=3.9, **lens))
    optics = {"FocalLength": 3.9, "FocalPlaneXResolution": 66, "FocalPlaneResolutionUnit": 4}
    when = {"DateTimeOriginal": "2026:05:09 10:30:00", "OffsetTimeOriginal": "+02:00"}
    return [
        write(folder / "rtk.jpg", rtk, ExifImageWidth=400, ExifImageHeight=300, **when),
        write(folder / "pix4d.jpg", pix4d, DigitalZoomRatio=1, **optics),
        write(folder / "small.tif", rtk, (16, 12)),
        write(folder / "small.png", size=(16, 12)),
    ]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4, 12))):
        at, kind = rng.randrange(min(len(data), rng.choice((400, 2000, len(data))))), rng.random()
        if kind < 0.4:
            data[at] = rng.choice((0, 1, 2, 5, 255, rng.randrange(256)))
        elif kind < 0.5:
            data[at : at + 4] = rng.choice((bytes(4), b"\xff" * 4, b"\x7f\xff\xff\xff"))
        elif kind < 0.55:
            del data[at + 1 : at + rng.choice((2, 50, len(data)))]
        elif numbers := list(re.finditer(rb'(?<=[">;,])[-+]?[\d.]+', data)):
            start, end = rng.choice(numbers).span()  # of one length, so that offsets still hold
            data[start:end] = rng.choice(_ODD).ljust(end - start)[: end - start]
    return data


def check(path):
    tags = read_tags(path)
    makers.camera_name(tags).encode()
    if taken := makers.taken_at(tags):
        taken.isoformat()
    with contextlib.suppress(UnusablePhoto):
        makers.check_shows_colour(tags)
    pose, lens = makers.tagged_pose(tags), tagged_lens(tags)
    assert abs(pose.latitude) <= 90 and abs(pose.longitude) <= 180 and pose.sigma_m > 0
    assert np.isfinite(pose.attitude.world_from_camera()).all()
    assert 0 < lens.fx < math.inf and 0.5 < lens.fy / lens.fx < 2
    assert np.isfinite(lens.pixel_to_ray(np.array([[lens.cx, lens.cy]]))).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("photos", type=Path, nargs="*")
    options = parser.parse_args()
    warnings.simplefilter("error", RuntimeWarning)
    folder, rng = Path(tempfile.mkdtemp(prefix="fuzz-")), random.Random()
    samples = [path.read_bytes()[:_HEADER_BYTES] for path in seeds(folder) + options.photos]
    weights = [len(sample) ** -0.5 for sample in samples]
    end, runs, faults, trial = time.monotonic() + options.seconds, 0, set(), folder / "trial"
    while time.monotonic() < end:
        runs += 1
        trial.write_bytes(damaged(rng.choices(samples, weights)[0], rng))
        try:
            start = time.process_time()
            with contextlib.suppress(UnusablePhoto):
                check(trial)
            assert time.process_time() - start < 2, "slow"
        except Exception as error:
            if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in faults:
                faults.add(place)
                print(f"{trial.rename(folder / f'fault-{runs}')}: {error!r} {place}", flush=True)
    print(f"{runs} executions, {len(faults)} kinds of fault")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
