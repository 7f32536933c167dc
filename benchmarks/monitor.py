"""The monitor's real window on the simulated 1080p video, with MAVLink over loopback, recording.

The delay runs from when a frame is due until its boxes are in the window.
"""

import argparse
import json
import os
import socket
import tempfile
import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import QTimer

from benchmarks.video import filmed
from pipeline.detect.images import find_named
from pipeline.detect.search import Search
from pipeline.monitor.watch import Watch
from pipeline.monitor.window import Window, application
from pipeline.settings import Settings
from pipeline.simulate.filming import mavlink_packets

_TELEMETRY_EVERY_MS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=50, help="size of the site, in photos")
    made, cruise = filmed(parser.parse_args().photos)
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    search, detected, delays_s = Search.by(Settings()), [], {}
    find_named(search, np.zeros((1080, 1920, 3), np.uint8), cruise.patrol.scenario.gsd)  # loads it

    def find(pixels, gsd_m):
        detected.append(time.time())
        return find_named(search, pixels, gsd_m)

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    with tempfile.TemporaryDirectory() as out, socket.socket(type=socket.SOCK_DGRAM) as aircraft:
        watch = Watch(str(made.video), "udpin:{}:{}".format(*address), find, Settings(), Path(out))
        app, window = application(), Window(watch)

        def send():
            if frame := watch.feed.latest:
                seconds = frame.played_s + time.time() - frame.due_s
                aircraft.sendto(b"".join(mavlink_packets(cruise.logged(seconds), 0)), address)
            if watch.feed.ended or watch.failure:
                app.quit()

        def note():
            if window.shown:
                delays_s.setdefault(due_s := window.shown.frame.due_s, time.time() - due_s)

        timers = [
            QTimer(interval=_TELEMETRY_EVERY_MS, timeout=send),
            QTimer(interval=5, timeout=note),
        ]
        window.show()
        with watch:
            for timer in timers:
                timer.start()
            app.exec()
    median, most = 1000 * np.percentile(list(delays_s.values()), [50, 95])
    print("| Detected frames a second | Delay, median | Delay, 95% | Items listed | Truth |")
    print("| --- " * 5 + "|")
    print(
        f"| {(len(detected) - 1) / np.ptp(detected):.1f} | {median:.0f} ms | {most:.0f} ms | "
        f"{window.table.rowCount()} | {len(json.loads(made.truth.read_text())['items'])} |"
    )


if __name__ == "__main__":
    main()
