import pytest

from .lab import jupyter


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    with jupyter(tmp_path_factory.mktemp("browser")) as running:
        yield running
