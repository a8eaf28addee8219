"""Time and memory of each step at paper scale and at ten times it, which is ten times the job."""

import time
import timeit
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely

import refclean as rc
from benchmarks.bench_extract import peak_megabytes
from benchmarks.harness import Options, Row
from benchmarks.inputs import simulated_stack

#: Ten times the job may cost this many times as much: n log n, and room for the clock's noise.
MOST_GROWTH = 15
CELL = 8


def write_study(folder: Path, scale: float) -> None:
    """Lay the simulated polygons out as plots of 4 x 8 pixels, in a GeoTIFF and a GeoPackage."""
    stack = simulated_stack(scale)
    plots, bands = stack.sizes["polygon"], stack.sizes["band"]
    across = int(np.ceil(np.sqrt(plots)))
    cells = np.zeros((across**2, CELL, CELL, bands), np.float32)
    cells[:plots, :4] = stack["pixels"].values.reshape(plots, 4, CELL, bands)
    image = cells.reshape(across, across, CELL, CELL, bands).transpose(4, 0, 2, 1, 3)
    side = across * CELL
    grid = {"crs": 32633, "transform": rasterio.Affine(1, 0, 400_000, 0, -1, 5_800_000)}
    size = {"width": side, "height": side, "count": bands, "dtype": "float32"}
    folder.mkdir()
    with rasterio.open(folder / "scene.tif", "w", tiled=True, **size, **grid) as scene:
        scene.write(image.reshape(bands, side, side))
    down, along = np.divmod(np.arange(plots), across)
    left, top = 400_000 + CELL * along, 5_800_000 - CELL * down
    shapes = shapely.box(left, top - 4, left + CELL, top)
    columns = {"plot": np.arange(plots), "habitat": stack["label"].values.astype(int)}
    gpd.GeoDataFrame(columns, geometry=shapes, crs=32633).to_file(folder / "plots.gpkg")


def steps(folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each step as work that can be repeated, and that finds nothing cached when it is."""
    serial = count()

    def read() -> gpd.GeoDataFrame:
        return rc.read_reference(folder / "plots.gpkg", label="habitat", id="plot")

    yield "read_reference", read
    cube, plots = rc.open_cube(folder / "scene.tif"), read()
    yield "extract", lambda: rc.extract(cube, plots)
    stack = rc.extract(cube, plots)
    yield "Review, new", lambda: rc.Review(stack, folder / f"{next(serial)}.refclean")
    review = rc.Review(stack, folder / "study.refclean")
    review.flag(plots.index[::10])
    yield "Review, reopened", lambda: rc.Review(stack, review.path)
    yield "a decision", lambda: review.keep(10 * next(serial) + 1)
    yield "embed", lambda: rc.embed(stack)
    yield "rank_suspects", lambda: rc.rank_suspects(stack)
    yield "compare, 2 repeats", lambda: review.compare(repeats=2, seed=next(serial))
    yield "export", lambda: review.export(folder / "reviewed.gpkg")


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """Return CPU seconds of all threads, and peak megabytes.

    Tracing memory slows Python code, so quick steps are timed again without it.
    """
    start = time.process_time()
    peak = peak_megabytes(work)
    seconds = time.process_time() - start
    if seconds < 5:
        seconds = min(timeit.repeat(work, timer=time.process_time, repeat=2, number=1))
    return seconds, peak


def run(options: Options) -> Iterator[Row]:
    scale = 0.1 if options.quick else 1
    folders = [options.scratch / name for name in ("warm-up", "small", "large")]
    for folder, times in zip(folders, (0.05, scale, 10 * scale), strict=True):
        write_study(folder, times)
    for _, work in steps(folders[0]):
        work()
    data = f"simulated, {round(1476 * scale):,} and {round(14760 * scale):,} polygons"
    for (name, small), (_, large) in zip(steps(folders[1]), steps(folders[2]), strict=True):
        (seconds, peak), (more_seconds, higher_peak) = measure(small), measure(large)
        slower, larger = more_seconds / seconds, higher_peak / peak
        yield Row(
            name,
            data,
            f"{seconds:.3g} and {more_seconds:.3g} CPU s, {peak:.3g} and {higher_peak:.3g} MB",
            result=f"time {slower:.1f}x, memory {larger:.1f}x",
            target=f"at most {MOST_GROWTH}x",
            met=max(slower, larger) <= MOST_GROWTH,
        )
