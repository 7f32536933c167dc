import argparse
from pathlib import Path

from pipeline.cli import flags
from pipeline.errors import LittermapError
from pipeline.settings import Settings, layered

_SETTINGS = ("model", "min_score", "screen", "device", "height_m", "camera", "clock_offset_s")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", metavar="VIDEO", help="a file, camera:0, or an rtsp:// or udp:// address")
    add(
        "--telemetry",
        metavar="LINK_OR_LOG",
        help="udpin:ADDRESS:PORT, tcp:ADDRESS:PORT, a serial port like COM3,57600, or a log to "
        "replay; default: the log beside the video",
    )
    add("--out", type=Path, default=Path("data"), metavar="DIR", help="recordings; default: data")
    flags.add_flags(parser, Settings, _SETTINGS)


def execute(options: argparse.Namespace) -> None:
    settings = layered(flags.given(options))
    settings.require_files()
    try:
        import PySide6.QtWidgets  # noqa: F401
    except ImportError as error:
        raise LittermapError(
            f"The monitor needs Qt ({error}). Install it: pip install 'littermap[monitor]'"
        ) from None

    from functools import partial

    from pipeline.detect.images import find_named
    from pipeline.detect.search import Search
    from pipeline.monitor.watch import Watch
    from pipeline.monitor.window import show

    find = partial(find_named, Search.by(settings))
    watch = Watch(options.video, options.telemetry, find, settings, options.out)
    show(watch)
    if watch.recording and watch.recording.folder.exists():
        print(f'To map the recording: littermap run "{watch.recording.folder}"')
