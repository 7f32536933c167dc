"""Peak memory of a whole run on 200 and on 2,000 simulated photos of 20 MP, which fill 20 GB."""

import tempfile

from benchmarks.big_photos import simulated_flight
from benchmarks.command import littermap, reference_data


def main() -> None:
    print("| Photos | Whole run | Peak GB |\n| --- | --- | --- |")
    for photos in (200, 2000):
        flight = simulated_flight(reference_data(), photos)
        with tempfile.TemporaryDirectory() as out:
            cost = littermap("run", flight.photos, "--out", out)
        print(f"| {photos:,} | {cost.seconds:.0f} s | {cost.peak_gb:.2f} |", flush=True)


if __name__ == "__main__":
    main()
