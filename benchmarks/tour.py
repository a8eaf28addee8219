"""Call public functions, widgets and commands twice each, in one new process.

``python -m benchmarks.tour CHAPTER small|large`` works in the current folder, and prints a line of
JSON for each step. The first call pays for imports and for loading compiled kernels, unless an
earlier line has. Lines that start with # prepare inputs and are not timed. ``new()`` is a number
not yet used.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Event

import psutil

PAPERS = """
scene = rc.datasets.habitats(seed=11)
rc.datasets.indian_pines()
town = rc.datasets.town(seed=11)
bed = rc.datasets.moss_bed(scans=3 if large else 2, size=120 if large else 60, seed=11)
# part = scene.cube if large else scene.cube[:, :200, :200]
# part.rio.to_raster("scene.tif", tiled=True)
# left, bottom, right, top = part.rio.bounds()
# layer = scene.reference.cx[left:right, bottom:top][["label", "geometry"]]
# layer.rename(columns={"label": "cover"}).reset_index().to_file("plots.gpkg")
cube = rc.open_cube("scene.tif")
plots = rc.read_reference("plots.gpkg", label="cover", id="polygon")
mnf = rc.MNF(30).fit(cube)
rc.load_mnf(mnf.save("mnf.npz"))
features = mnf.transform(cube)
stack = rc.extract(features, plots)
rc.write_cube(features, "features.tif")
rc.stack_bands(features, cube).compute()
rc.concat([rc.select(stack, plots.index[::2]), rc.select(stack, plots.index[1::2])])
# table = stack["pixels"].to_pandas().assign(id=stack["pixel_polygon"].values, cover="a")
rc.stack_from_table(table, polygon="id", label="cover")
rc.datasets.plant_errors(stack)
layout = rc.embed(stack)
sweep = rc.perplexity_sweep(stack, [10, 30, 100])
rc.embed_pixels(stack)
rc.rank_suspects(stack)
rc.separability(stack)
review = rc.Review(stack, f"{new()}/a.refclean")
# key = scene.key[scene.key.index.isin(plots.index)]
review.flag(key.index, "shade"); review.keep(plots.index[0]); review.undo(); review.redo()
review.decisions, review.log, review.removals(), review.cleaned
review.layout(refresh=True)
review.suspects()
result = review.compare(repeats=5, seed=new(), progress=False)
repr(result), result.by_class(), review.history()
review.median_model(result)
review.snapshot().merge(review.path)
review.export("reviewed.gpkg")
bench = rc.workbench(review.snapshot(), cube=cube, repeats=1); settled()
# panels = bench.panels
bench.selection = plots.index[new() :: 7]; settled()
panels.queue.step(1); settled()
decide("flag"); settled()
decide("keep"); settled()
decide("undo"); decide("redo"); settled()
panels.scatter.colour.index = 1 + new() % 2; settled()
panels.bands.preset.index = 1 - panels.bands.preset.index; settled()
panels.map.zoom_in(); settled()
panels.scatter.again.click(); settled()
panels.scatter.perplexity.index = 1 + new() % 2; settled()
panels.header.export.click(); settled()
panels.queue.step(1); decide("flag"); panels.header.next_round.click(); settled()
# bench.close()
model = rc.train(review.cleaned)
rc.train(stack, rc.ForestClassifier()), rc.train(stack, rc.AdaBoostClassifier())
rc.load_model(model.save("model.npz"))
rc.write_map(model.predict(features), "map.tif")
model.confidence(features).compute()
model.applicability(features).compute()
mapped = rc.open_map("map.tif").compute()
smooth = rc.majority_filter(mapped).compute()
rc.class_areas(mapped), rc.class_changes(mapped, smooth)
rc.map_difference(mapped, smooth).compute()
# spots = rc.reference_from_raster(mapped, plot_size=1).groupby("label").sample(50)
rc.estimate_areas(mapped, spots)
rc.reference_from_raster(smooth, plot_size=5)
show(rc.plot.layout(layout)), show(rc.plot.sweep(sweep))
show(rc.plot.comparison(result)), show(rc.plot.history(review.history()))
show(rc.plot.in_columns([rc.plot.gains(result), rc.plot.f1(result), rc.plot.confusion(result)]))
show(rc.plot.spectra(review, cube=cube)), show(rc.plot.spectra_by_reason(review, cube=cube))
show(rc.plot.separability(review))
show(rc.plot.before_after(mapped, smooth)), show(rc.plot.areas(mapped, smooth))
rc.plot.save(rc.plot.class_map(mapped), "map.png")
rc.write_report(review, "report.html", cube=cube, comparison=result, map=mapped)
rc.scorecard(review, key, repeats=2)
show(rc.plot.leaderboard(rc.leaderboard(stack, review.path.parent, key, repeats=2)))
rc.write_workshop(str(new()), cube=cube, reference=plots)
rc.inspect("scene.tif", "plots.gpkg", label="cover")
rc.init_study(f"{new()}.yml")
# study_file(raster="scene.tif", reference="plots.gpkg", id="polygon", features="{mnf: 30}")
rc.sign_in(rc.load_study("study.yml"))
rc.run_study("study.yml")
# name, raw = next(iter(bed.scans.items()))
scan = rc.calibrate(raw, panel=bed.panels[name], dark=bed.dark).compute()
scan = rc.smooth_spectra(rc.select_bands(scan, (400, 1000))).compute()
placed = rc.georeference(scan, rc.ControlPoints(bed.control_points, scan=name)).compute()
rc.index_table(scan), rc.spectral_indices(scan).compute(), rc.spectral_moments(scan).compute()
# moss = rc.extract(bed.reflectance, bed.reference)
rc.check_labels(moss, bed.survey)
rc.write_spectral_library(rc.fingerprints(moss), "moss.sli"), rc.class_moments(moss)
derived = rc.spectral_features(moss).isel(band=slice(-32, None))
# health = ["moribund moss", "stressed moss", "healthy moss"]
show(rc.plot.correlation(rc.rating_correlation(derived, health)))
show(rc.plot.confusion(rc.cross_validate(derived)))
show(rc.plot.feature_ranking(rc.rank_features(derived)))
rc.grid_search(derived, "forest", {"max_depth": [4, 8]}, folds=3)
show(rc.plot.feature_curve(rc.select_features(derived, "forest", folds=3)))
study = rc.four_models(moss, folds=3, grid={"n_estimators": [10]})
show(rc.plot.maps_over(bed.mosaic, study.predict(bed.reflectance[name])[4]))
lidar = rc.lidar_features(town.points, features="extended" if large else "basic").compute()
# urban = rc.train(rc.extract(lidar, town.reference)).predict(lidar).compute()
show(rc.plot.truth_and_result(rc.assess(urban, town.truth)))
command("--help")
command(f"init {new()}.yml")
command("inspect scene.tif plots.gpkg --label cover")
command("run study.yml --check")
command("run study.yml")
command(f"workshop {new()} --study study.yml")
command("demo --no-lab")
"""

_MOSAIC = """
# inputs.write_mosaic(172 if large else 32)
cube = rc.open_cube("mosaic.tif", scale=0.0001)
plots = rc.read_reference("fields.gpkg", label="cover", id="plot")
stack = rc.extract(cube, plots)
# wrong = plots.index[plots["label"] != plots["truth"]]
# across = plots.index[plots["straddles"]].difference(wrong)
# review = rc.Review(stack, "study.refclean")
"""

REPAIRS = f"""{_MOSAIC}
inner = rc.extract(cube, plots, inward_buffer=5, min_pixels=5)
rc.with_colours(stack, {{"class 1": "#aa3300"}})
stack.to_netcdf("stack.nc")
rc.datasets.plant_errors(stack, kind="one-sided"), rc.datasets.plant_errors(stack, kind="variant")
rc.datasets.plant_errors(stack, kind="region"), rc.datasets.plant_errors(stack, kind="confusable")
review.suspects()
review.suspects(group_by="team")
review.flag(wrong[new() % 2 :: 4]); review.errors_left()
review.propose_trim(across[0])
review.trim(across[new() % 2 :: 2]); review.cleaned
review.merge_classes(["class 1", "class 2"], into="both"); review.cleaned; review.undo()
rc.Review(inner, None).carry_over("study.refclean")
check = review.spot_check(30 + new())
check.answer(check.pending[0], plots["truth"][check.pending[0]])
# for polygon in check.pending: check.answer(polygon, plots["truth"][polygon])
review.errors_left()
review.revisit(wrong[2::4], reason="Was it mown?")
review.export("revisit.gpkg")
review.export("revisit.kml"), review.export("revisit.gpx"), review.export("revisit.csv")
# sheet = pd.read_csv("revisit.csv").dropna(subset="question")
# sheet.assign(answer="flag", answer_by="north team").to_csv("returned.csv", index=False)
review.snapshot().read_answers("returned.csv")
# result = review.compare(repeats=2, progress=False)
result.by_polygon()
show(rc.plot.profiles(review, wrong[:6], cube=cube))
rc.write_report(review, "report.html", cube=cube, comparison=result)
bench = rc.workbench(review.snapshot(), cube=cube); shown()
bench.selection = plots.index[plots["straddles"]][new()]; shown()
bench.panels.queue.step(1); decide("revisit"); shown()
bench.panels.bands.brightness.value = 1 + new() % 2; shown()
bench.panels.map.zoom_in(); shown(); bench.panels.map.zoom_out(); shown()
# bench.review.spot_check(0).extend(5)
bench.blind = not bench.blind; shown()
# bench.blind = True; shown()
decide("cannot_tell"); shown()
# bench.close()
# learners = [rc.Review(stack, f"handed-in/{{n}}.refclean", reviewer=f"L{{n}}") for n in range(20)]
# for n, one in enumerate(learners): [one.flag(polygon) for polygon in wrong[n : n + 30]]
rc.class_results(stack, "handed-in")
"""

FIELDWORK = f"""{_MOSAIC}
# review.flag(wrong[::2]); review.revisit(wrong[1::2]); review.export("revisit.csv")
# sheet = pd.read_csv("revisit.csv").dropna(subset="question")
# sheet.assign(answer="flag").to_csv("returned.csv", index=False)
model = rc.train(review.cleaned, rc.ForestClassifier(20))
with rc.any_scale(): model.probabilities(cube[:, :500, :500]).compute()
sites = rc.suggest_sites(model, cube, 30, spacing=100, avoid=plots)
rc.write_sites(sites, "sites.gpkg"), rc.write_sites(sites, "sites.kml")
# mapped = rc.open_map(rc.write_map(model.predict(cube), "map.tif"))
points = rc.sample_map(mapped, precision=0.02, accuracy=0.8)
rc.estimate_areas(mapped, points.assign(label=points["map_class"]))
# study_file(raster="{{path: mosaic.tif, scale: 0.0001}}", reference="fields.gpkg", id="plot")
command("inspect mosaic.tif fields.gpkg --label cover")
command("field revisit")
command("field answers returned.csv")
# rc.Review(stack, "earlier.refclean").flag(across)
command("carry-over earlier.refclean")
command("field sites")
command("field sample")
"""

SERIES = """
rc.datasets.crops(seed=11).cube.compute()
# inputs.write_season(84 if large else 20); inputs.write_long_table(30_000 if large else 500)
table = rc.stack_from_table("long.csv", polygon="sample", label="crop", time="date")
rc.composite(table, "month")
cube = rc.open_cube("season/*.tif", sensor="sentinel-2")
# plots = rc.read_reference("fields.gpkg", label="cover", id="plot")
stack = rc.extract(cube, plots)
rc.composite(stack, "month")
rc.composite(cube, "month").compute()
rc.spectral_indices(cube, "NDVI").compute()
rc.MNF(10).fit(cube)
rc.embed(stack)
# review = rc.Review(stack, None)
suspects = review.suspects()
# review.flag(suspects.index[:12])
show(rc.plot.profiles(review, suspects.index[:6], cube=cube))
show(rc.plot.spectra(review, cube=cube))
model = rc.train(review.cleaned, rc.ForestClassifier(20))
rc.write_map(model.predict(cube), "map.tif")
# result = review.compare(repeats=2, progress=False)
rc.write_report(review, "report.html", cube=cube, comparison=result)
bench = rc.workbench(review.snapshot(), cube=cube); shown()
bench.panels.queue.step(1); shown()
bench.selection = plots.index[new() :: 7]; shown()
bench.panels.map.zoom_in(); shown(); bench.panels.map.zoom_out(); shown()
# bench.close()
rc.inspect("season/*.tif", "fields.gpkg", label="cover", sensor="sentinel-2")
command("inspect long.csv --label crop --id sample --time date")
"""

CHAPTERS = {"papers": PAPERS, "repairs": REPAIRS, "fieldwork": FIELDWORK, "series": SERIES}


def study_file(raster: str, reference: str, id: str, features: str = "{}") -> None:
    Path("study.yml").write_text(
        f"raster: {raster}\nreference: {{path: {reference}, label: cover, id: {id}}}\n"
        f"features: {features}\ncomparison: {{repeats: 5}}\n"
    )


def command(words: str) -> None:
    run = [sys.executable, "-m", "refclean", *words.split()]
    subprocess.run(run, check=True, stdout=subprocess.DEVNULL)


def peak_megabytes(ended: Event) -> float:
    """The most that this process held until then, or its command if it ran one."""
    process, own, commands = psutil.Process(), 0, 0
    while True:
        own = max(own, process.memory_info().rss)
        with suppress(psutil.NoSuchProcess):
            # For a moment, a new child is still a copy of this process.
            started = [one for one in process.children() if "refclean" in one.cmdline()]
            commands = max([commands, *(one.memory_info().rss for one in started)])
        if ended.wait(0.03):
            return (commands or own) / 1e6


def measured(line: str, names: dict) -> dict:
    """The wall and processor seconds of two calls, and their peak memory."""
    ended, wall, processor = Event(), [], []
    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(peak_megabytes, ended)
        try:
            for _ in range(2):
                start, used = time.perf_counter(), sum(os.times()[:4])
                exec(line, names)
                wall.append(time.perf_counter() - start)
                processor.append(sum(os.times()[:4]) - used)
        finally:
            ended.set()
    return {"line": line, "wall": wall, "processor": processor, "peak": peak.result()}


def known_names(large: bool) -> dict:
    """What the lines of a chapter can use."""
    import pandas as pd

    import refclean as rc
    from benchmarks import tour_inputs

    def settled() -> None:
        names["bench"].wait()
        message, failed = names["bench"].panels.runner.status
        if failed:
            raise RuntimeError(message)

    def shown() -> None:
        """Wait for all but the comparison, which nobody waits for between two decisions."""
        while not names["bench"].wait(0.02):
            names["bench"].panels.runner.cancel("comparison")
        settled()

    def decide(action: str) -> None:
        from refclean.widgets.decisions import Decision

        bench = names["bench"]
        state = bench.panels.state
        answered = len(state.spot.rows) - len(state.spot.pending)
        bench.panels.decide.bar.actions[action](
            Decision([answered] if bench.blind else state.selection)
        )

    names = {"rc": rc, "pd": pd, "inputs": tour_inputs, "large": large, "new": count().__next__}
    names["show"] = lambda figure: figure._repr_mimebundle_()
    names |= {one.__name__: one for one in (settled, shown, decide, command, study_file)}
    return names


def main(chapter: str, size: str) -> None:
    names = known_names(size == "large")
    for line in filter(None, CHAPTERS[chapter].splitlines()):
        if line.startswith("#"):
            exec(line.removeprefix("# "), names)
        else:
            print(json.dumps(measured(line, names)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
