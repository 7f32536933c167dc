"""Feeds damaged logs to a parser, which must give sound poses or a LittermapError.

    python -m tests.fuzz.logs SAMPLE... [--seconds 600]

The samples are sound files of one kind: .srt, .tlog, .bin or geo.txt. Inputs that fail are kept in
outputs/fuzz, and after a crash or a hang the culprit is the file there called `current`.
"""

import argparse
import faulthandler
import random
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as dialect

from pipeline.errors import LittermapError
from pipeline.ingest.geo_file import read_geo_file
from pipeline.ingest.telemetry import GEO_FILE_SUFFIXES, read_track

WORDS = [
    *b'- . , ; : ( ) " # 0 -0 1e99 nan inf 999999999999 90 180 --> +proj= EPSG:'.split(),
    *(b"\n", b"\r", b"\t", b" ", b"\0", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\0\0\x80\x7f"),
    *(b"\xfd", b"\xfe", b"\xa3\x95", b"\xa3\x95\x80", "²٣\u2212\u2028".encode()),
]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 4, 16, 64])):
        at, length = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 2, 4, 8, 200])
        source, word = rng.randrange(len(data) + 1), rng.choice(WORDS)
        new = rng.choice([b"", word, word * 300, rng.randbytes(length), data[source:][:length]])
        data[at : at + rng.choice([length, len(new)])] = new
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def check(path):
    if path.suffix in GEO_FILE_SUFFIXES:
        poses = list(read_geo_file(path).poses.values())
    else:
        track = read_track(path)
        poses = track.poses(np.r_[track.places[:20, 0] + 0.01, track.places[-1, 0]])
    for pose in filter(None, poses):
        assert abs(pose.latitude) <= 90 and abs(pose.longitude) <= 180
        assert np.isfinite([pose.altitude_m or 0, pose.height_m or 0, pose.sigma_m]).all()
        assert np.isfinite(pose.attitude.world_from_camera()).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--out", type=Path, default=Path("outputs/fuzz"))
    options = parser.parse_args()
    samples, rng = [path.read_bytes() for path in options.samples], random.Random(0)
    options.out.mkdir(parents=True, exist_ok=True)
    current = options.out / f"current{options.samples[0].suffix.lower()}"
    warnings.simplefilter("error", RuntimeWarning)
    dialect.MAVLINK_IGNORE_CRC = True  # or no damaged value would get past the checksum
    runs, refused, faults, end = 0, 0, set(), time.monotonic() + options.seconds
    while time.monotonic() < end:
        runs += 1
        current.write_bytes(damaged(rng.choice(samples), rng))
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            check(current)
        except LittermapError:
            refused += 1
        except Exception as error:
            if (where := str(traceback.extract_tb(error.__traceback__)[-1])) not in faults:
                faults.add(where)
                traceback.print_exc()
                current.replace(current.with_stem(f"fault-{runs}"))
    print(f"{current.suffix}: {runs} executions, {refused} refused, {len(faults)} faults")
    return len(faults)


if __name__ == "__main__":
    raise SystemExit(main())
