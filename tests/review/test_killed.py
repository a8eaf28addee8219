"""A process that is killed while it decides loses nothing that it had acknowledged."""

import multiprocessing
import time

import numpy as np
import pandas as pd
import pytest

import refclean as rc

TRIALS = 200

# The child runs this text, since a test module cannot be imported by name in a new process.
CHILD = """
review = rc.Review(stack, path)
pipe.send(None)
for number in range(10**6):
    review.flag(range(number % 400, 500), reason=f"{trial}.{number}")
    pipe.send(f"{trial}.{number}")
"""


@pytest.mark.slow
def test_every_acknowledged_decision_survives_a_kill(tmp_path):
    table = pd.DataFrame({"plot": range(500), "cover": ["a", "b"] * 250, "band": 1.0})
    stack = rc.stack_from_table(table, polygon="plot", label="cover")
    method = {"forkserver", "spawn"} & set(multiprocessing.get_all_start_methods())
    context = multiprocessing.get_context(min(method))
    context.set_forkserver_preload(["refclean.review.review"])
    rng, interrupted = np.random.default_rng(0), 0

    for trial in range(TRIALS):
        path = tmp_path / f"{trial // 5}.refclean"
        heard, pipe = context.Pipe(duplex=False)
        names = {"stack": stack, "path": path, "pipe": pipe, "trial": trial}
        child = context.Process(target=exec, args=(f"import refclean as rc{CHILD}", names))
        child.start()
        assert heard.poll(120)
        time.sleep(rng.uniform(0, 0.04))
        child.kill()
        child.join()
        acknowledged = set()
        while heard.poll():
            acknowledged.add(heard.recv())
        interrupted += path.with_name(f"{path.name}-journal").exists()

        sizes = rc.Review(stack, path).log["reason"].value_counts()
        assert acknowledged - {None} <= set(sizes.index)
        assert all(size == 500 - int(name.split(".")[1]) % 400 for name, size in sizes.items())
    assert interrupted, "no kill fell inside a write, so nothing was tested"
