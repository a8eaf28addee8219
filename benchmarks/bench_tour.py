"""Every public function and command, first and second call, on a small and a large input."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import refclean as rc
from benchmarks.harness import Options, Row, timed
from benchmarks.tour import TOUR

COMMANDS = (
    "--help",
    "init new.yml",
    "inspect scene.tif plots.gpkg --label cover",
    "run study.yml --check",
    "run study.yml",
    "workshop course --study study.yml",
    "demo --no-lab",
)
#: Results and errors, which users do not make themselves.
NOT_CALLED = {"Comparison", "Model", "RefcleanError", "Scene", "Study", "datasets", "plot"}


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def called_in(line):
    if actions := re.findall(r"^bench\.\w+(?:\.\w+)?|(?<=; )bench\.\w+\.\w+", line):
        return "workbench: " + ", ".join(f"`{one.removeprefix('bench.')}`" for one in actions)
    names = re.findall(r"(?:rc|review|model|mnf)\.((?:plot\.|datasets\.)?\w+)", line)
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names) if name not in ("npz", "path"))


def run(options: Options) -> Iterator[Row]:
    ours, xarray = (
        timed(lambda m=m: python("-c", f"import {m}"), best_of=5)[0] for m in ("refclean", "xarray")
    )
    yield Row(
        "import", "", f"{ours:.2f} s", f"xarray {xarray:.2f} s", "", "no slower", ours <= xarray
    )

    public = {*rc.__all__, *rc.plot.__all__, *rc.datasets.__all__} - NOT_CALLED
    if missing := sorted(public - set(re.findall(r"\w+", TOUR))):
        raise RuntimeError(f"Add {missing} to benchmarks/tour.py.")
    tours = {}
    for size in ("small",) if options.quick else ("small", "large"):
        (options.scratch / size).mkdir()
        output = python(Path(__file__).with_name("tour.py"), size, cwd=options.scratch / size)
        tours[size] = json.loads(output.splitlines()[-1])
    for line in tours["small"]:
        times = ["{:.2f} / {:.2f} s".format(*tour[line]) for tour in tours.values()]
        yield Row(called_in(line), "; ".join(tours), "; ".join(times))
    for command in COMMANDS:
        arguments = "-m", "refclean", *command.split()
        times = [
            timed(lambda s=s, a=arguments: python(*a, cwd=options.scratch / s))[0] for s in tours
        ]
        yield Row(f"`refclean {command}`", "; ".join(tours), "; ".join(f"{t:.1f} s" for t in times))
