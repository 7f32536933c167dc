import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("outputs"), metavar="DIR", help="default: outputs"
    )


def execute(options: argparse.Namespace) -> None:
    from pipeline.cli.progress import progress_bar
    from pipeline.cli.run import run_and_tell
    from pipeline.mission import Request
    from pipeline.simulate.flight import simulate
    from pipeline.simulate.scenario import Scenario

    print("This park and its litter are simulated. The detector and all that follows are real.")
    with progress_bar("simulate") as progress:
        made = simulate(Scenario(), options.out / "demo-flight", progress)
    run_and_tell(Request(made.photos, options.out, "simulated-park"))
    placed = len(json.loads(made.truth.read_bytes())["items"])
    print(f"The simulation placed {placed} items: see {made.truth}")
