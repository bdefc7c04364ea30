"""Compare a search on four axes with a dense grid on the same cases: AUC, rows and time.

python benchmarks/search_against_grid.py [--seeds 10] [--steps 7] [--trials 72] [--workers 1]
"""

import argparse
import tempfile
import time
from pathlib import Path

import cluster
import sweep
from sweep.optimize import search

STUDY = {
    "images": {"generate": "power_law", "count": 400, "shape": [4, 16, 16]}
    | {"sd": 60, "pixel_mm": 0.2, "slice_mm": 1},
    "signal": {"shape": "gaussian", "fwhm_mm": 0.7, "fwhm_slices": 1.5, "amplitude": 80},
    "vision": {"method": "lf_noise", "masking": False},
    "observers": {"reader": {"kind": "npwe_st"}},
    "acquisition": {"noise_level": 30},
}
SPACE = {
    "acquisition.blur_mm": {"from": 0, "to": 0.4},
    "display.contrast": {"from": 1.1, "to": 500, "scale": "log"},
    "viewing.distance_cm": {"from": 5, "to": 400, "scale": "log"},
    "viewing.slices_per_s": {"from": 1, "to": 300, "scale": "log"},
}


def compare(seed: int, steps: int, trials: int, folder: Path, client: object) -> dict[str, float]:
    """Run both on one seed. The search's rows include its scans through the winner."""
    study = STUDY | {"seed": seed}
    where = {"client": client, "cache": folder / "cache"}
    sweep.run(study, folder / "warm", **where)
    began = time.perf_counter()
    axes = {key: ends | {"steps": steps} for key, ends in SPACE.items()}
    grid = sweep.run(study | {"grid": axes}, folder / "grid", **where)
    between = time.perf_counter()
    question = {"maximize": "auc", "trials": trials, "keep": 0, "space": SPACE}
    best = search(study | {"optimize": question}, folder / "search", **where)
    return {
        "grid_auc": grid["auc"].max(),
        "search_auc": best["auc"],
        "grid_near_best": (grid["auc"] >= grid["auc"].max() - 0.005).sum(),
        "grid_rows": len(grid),
        "search_rows": len(sweep.history(folder / "search")),
        "grid_s": between - began,
        "search_s": time.perf_counter() - between,
    }


def main() -> None:
    """Print a line for each seed, and the totals."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seeds": 10, "steps": 7, "trials": 72, "workers": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    runs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with cluster.connect(cluster.describe(options.workers), folder / "scratch") as client:
            for seed in range(1, options.seeds + 1):
                runs.append(
                    compare(seed, options.steps, options.trials, folder / str(seed), client)
                )
                print(seed, *(f"{k}={v:.5g}" for k, v in runs[-1].items()), flush=True)
    near = sum(run["search_auc"] >= run["grid_auc"] - 0.005 for run in runs)
    rows = max(run["search_rows"] / run["grid_rows"] for run in runs)
    grid_s, search_s = (sum(run[key] for run in runs) / len(runs) for key in ("grid_s", "search_s"))
    print(f"within 0.005 of the grid's best: {near} of {len(runs)} seeds")
    print(f"rows: at most 1/{1 / rows:.1f} of the grid's")
    print(
        f"mean wall time: grid {grid_s:.1f} s, search {search_s:.1f} s ({search_s / grid_s:.2f}x)"
    )


if __name__ == "__main__":
    main()
