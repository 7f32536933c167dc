"""KDEpy's side of benchmarks/density.py: `kdepy_density.py JOB.npz RESULT.npz`."""

import sys
import timeit

import numpy as np
from KDEpy import FFTKDE


def main(job, result):
    job = dict(np.load(job))
    xy, axis = job["xy"], job["axis"]
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1).reshape(-1, 2)
    # It gets our allowance for the blur of binning. Without it, our error needs a far finer grid.
    bandwidth_m = float(np.sqrt(job["bandwidth_m"] ** 2 - (axis[1] - axis[0]) ** 2 / 6))

    def estimate():
        return FFTKDE(bw=bandwidth_m).fit(xy).evaluate(grid)

    seconds = min(timeit.repeat(estimate, number=1, repeat=int(job["repeats"])))
    np.savez(result, seconds=seconds, values=len(xy) * estimate().reshape(len(axis), -1).T)


if __name__ == "__main__":
    main(*sys.argv[1:])
