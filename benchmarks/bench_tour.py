"""Every public function and command, first and second call, on a small and a large input."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import refclean as rc
from benchmarks.harness import Options, Row, timed
from benchmarks.tour import CHAPTERS

#: Results and errors, which users do not make themselves.
NOT_CALLED = {"Comparison", "Model", "RefcleanError", "Scene", "Study", "datasets", "plot"}


def python(*arguments, cwd=None):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    run = [sys.executable, *arguments]
    done = subprocess.run(run, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def run(options: Options) -> Iterator[Row]:
    ours, xarray = (
        timed(lambda m=m: python("-c", f"import {m}"), best_of=5)[0] for m in ("refclean", "xarray")
    )
    yield Row(
        "import", "", f"{ours:.2f} s", f"xarray {xarray:.2f} s", "", "no slower", ours <= xarray
    )

    public = {*rc.__all__, *rc.plot.__all__, *rc.datasets.__all__} - NOT_CALLED
    if missing := sorted(public - set(re.findall(r"\w+", "".join(CHAPTERS.values())))):
        raise RuntimeError(f"Add {missing} to benchmarks/tour.py.")
    sizes = ("small",) if options.quick else ("small", "large")
    for chapter in CHAPTERS:
        for steps in zip(*(_tour(chapter, size, options.scratch) for size in sizes), strict=True):
            times = ["{:.2f} / {:.2f} s, {:.0f} MB".format(*s["wall"], s["peak"]) for s in steps]
            yield Row(f"`{steps[0]['line']}`", f"{chapter}: {'; '.join(sizes)}", "; ".join(times))


def _tour(chapter: str, size: str, scratch: Path) -> list[dict]:
    (folder := scratch / chapter / size).mkdir(parents=True)
    output = python("-m", "benchmarks.tour", chapter, size, cwd=folder)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]
