import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow

REFCLEAN = [sys.executable, "-m", "refclean"]
STUDY = "raster: mosaic.tif\nreference: {path: plots.gpkg, label: habitat}\n"


def test_labels_survive_a_windows_pipe(here):
    line = [*REFCLEAN, "inspect", "mosaic.tif", "plots.gpkg", "--label", "habitat"]
    output = subprocess.check_output(line, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u0141\u0105ki" in output


def test_a_fault_ends_with_its_message_alone(here):
    (here / "study.yml").write_text(STUDY + "sead: 1")
    done = subprocess.run([*REFCLEAN, "run"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: study.yml, line 3: sead: There is no such key. Did you")
    assert done.stderr.count("\n") == 1


@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C would go to the whole console")
@pytest.mark.parametrize(
    ("step", "repeats"), [("Laying out", 9999), ("Comparing", 9999), ("Writing the report", 1)]
)
def test_ctrl_c_leaves_no_traceback_and_no_scraps(here, step, repeats):
    (here / "study.yml").write_text(STUDY + f"comparison: {{repeats: {repeats}}}")
    with subprocess.Popen([*REFCLEAN, "run"], stderr=subprocess.PIPE, text=True) as run:
        try:
            assert any(step in line for line in run.stderr)
            time.sleep(0.2)
            run.send_signal(signal.SIGINT)
            errors = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    assert (run.returncode, errors.split()[-1]) == (130, "Stopped.")
    assert "Traceback" not in errors
    assert sorted(file.name for file in here.iterdir()) == [
        "mosaic.tif",
        "plots.gpkg",
        "study.refclean",
        "study.yml",
    ]


def test_an_interrupt_that_a_callback_drops_still_stops():
    code = """if True:
        import ctypes, signal, time
        from refclean.cli.console import stopping_on_ctrl_c
        with stopping_on_ctrl_c():
            ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
            for _ in range(1000):
                time.sleep(0.01)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()) == (130, ["Stopping.", "Stopped."])


def test_an_interrupt_in_generated_code_ends_with_the_same_status(tmp_path):
    """Loading a library runs such code, for each dataclass and named tuple."""
    code = """if True:
        import signal
        from refclean.cli.console import stopping_on_ctrl_c
        with stopping_on_ctrl_c():
            exec("signal.raise_signal(signal.SIGINT)")
    """
    (tmp_path / "interrupted.py").write_text(code)
    run = [sys.executable, "-m", "interrupted"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()) == (130, ["Stopping.", "Stopped."])
