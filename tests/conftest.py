import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import refclean as rc

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which CI does not allow: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def make_stack():
    """Simulate a stack without geometry: Gaussian classes, `apart` deviations from each other."""

    def make(labels, *, pixels=6, bands=5, apart=4.0, seed=0, ids=None):
        rng = np.random.default_rng(seed)
        codes, classes = pd.factorize(pd.Series(labels))
        centres = np.eye(max(bands, len(classes)))[:, :bands] * apart / np.sqrt(2)
        means = centres[codes] + rng.normal(size=(len(codes), bands))
        owner = np.repeat(np.arange(len(codes)), pixels)
        table = pd.DataFrame(means[owner] + 0.5 * rng.normal(size=(len(owner), bands)))
        ids = np.arange(len(codes)) if ids is None else np.asarray(ids)
        table = table.add_prefix("b").assign(plot=ids[owner], cover=classes[codes[owner]])
        return rc.stack_from_table(table, polygon="plot", label="cover")

    return make
