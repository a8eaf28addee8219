"""From a raster on disk to a map on disk, each run in a process of its own."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import psutil
import rasterio
from affine import Affine
from rasterio.windows import Window

import refclean as rc
from benchmarks.harness import Options, Row, race, timed
from benchmarks.inputs import simulated_stack
from refclean.stacks.samples import Samples

SCALE = 0.01
PATCH = 16
#: Intel's extension predicts this forest faster than ONNX Runtime and Treelite's interpreter do.
PEERS = {"sklearn": ("scikit-learn", 8), "sklearnex": ("Intel's extension", 2)}


def study():
    """Train on half the polygons of a simulated stack; the other half make the scene."""
    stack = simulated_stack(1)
    ids = stack["polygon"].values
    return rc.select(stack, ids[::2]), Samples.of(rc.select(stack, ids[1::2]))


def write_scene(path, width, height):
    """Fill square patches with the pixels of one polygon each. Returns each patch's class code."""
    unseen, rng = study()[1], np.random.default_rng(0)
    stored = np.round(unseen.values.T / SCALE).astype("int16")
    patches = rng.integers(len(unseen), size=(height // PATCH, width // PATCH))
    grid = {"crs": "EPSG:32633", "transform": Affine(1, 0, 4e5, 0, -1, 5e6)}
    with rasterio.open(
        path, "w", "GTiff", width, height, 30, dtype="int16", tiled=True, **grid
    ) as out:
        out.scales = [SCALE] * 30
        out.descriptions = [f"mnf{band}" for band in range(30)]
        for top in range(0, height, 256):
            polygons = (
                patches[top // PATCH : (top + 256) // PATCH].repeat(PATCH, 0).repeat(PATCH, 1)
            )
            pixels = unseen.starts[polygons] + rng.integers(unseen.sizes[polygons])
            out.write(stored[:, pixels], window=Window(0, top, width, len(pixels)))
    return unseen.codes[patches] + 1


def ours(source, target):
    model = rc.train(study()[0])
    return timed(lambda: rc.write_map(model.predict(rc.open_cube(source)), target, progress=False))[
        0
    ]


def windowed_loop(source, target, library):
    samples = Samples.of(study()[0])
    forest = import_module(f"{library}.ensemble").RandomForestClassifier(
        100, n_jobs=-1, random_state=0
    )
    forest.fit(samples.values, samples.codes[samples.owner] + 1)

    def loop():
        with rasterio.open(source) as raster:
            profile = raster.profile | {"count": 1, "dtype": "uint8", "compress": "deflate"}
            with rasterio.open(target, "w", **profile) as out:
                for top in range(0, raster.height, 256):
                    window = Window(0, top, raster.width, min(256, raster.height - top))
                    values = raster.read(window=window, out_dtype="float32") * np.float32(SCALE)
                    codes = forest.predict(values.reshape(30, -1).T).astype("uint8")
                    out.write(codes.reshape(values.shape[1:]), 1, window=window)

    return timed(loop)[0]


def in_new_process(work, *arguments):
    """Return the result, and the process's peak resident memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        future, peak = pool.submit(work, *arguments), 0
        while not future.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    return future.result(), peak / 1e9


def accuracy(path, truth):
    with rasterio.open(path) as raster:
        return (raster.read(1) == truth.repeat(PATCH, 0).repeat(PATCH, 1)).mean()


def run(options: Options) -> Iterator[Row]:
    scene, mapped, peers = (options.scratch / f"{name}.tif" for name in ("scene", "ours", "peer"))
    side = 512 if options.quick else 2048
    truth = write_scene(scene, side, side)
    seconds, peak = in_new_process(ours, scene, mapped)
    found = accuracy(mapped, truth)
    for library in filter(find_spec, PEERS):
        name, target = PEERS[library]
        theirs, _ = in_new_process(windowed_loop, scene, peers, library)
        yield race(
            "file to map, 100 trees",
            f"simulated, {side**2 / 1e6:.1f} million pixels, 30 bands",
            ours=seconds,
            peer=theirs,
            peer_name=f"{name} in a rasterio loop",
            target=target,
            our_quality=f"accuracy {found:.3f}",
            peer_quality=f"accuracy {accuracy(peers, truth):.3f}",
            as_good=found > accuracy(peers, truth) - 0.005,
        )
    write_scene(scene, 2 * side, 5 * side)
    tenfold, high = in_new_process(ours, scene, mapped)
    yield Row(
        "file to map, ten times the pixels",
        f"simulated, {10 * side**2 / 1e6:.1f} million pixels",
        f"{tenfold:.3g} s, peak {high:.2f} GB",
        result=f"{tenfold / seconds:.1f}x the time, {high / peak:.2f}x the memory",
        target="under 2 GB, linear, flat",
        met=high < 2 and tenfold < 11.5 * seconds and high < 1.3 * peak,
    )
