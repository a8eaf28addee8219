"""The package as users get it: installed outside the checkout."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository that holds the working tree, uncommitted changes included."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    run("git", *author, "commit", "--no-gpg-sign", "-m", "Working tree", cwd=copy)
    return copy


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_the_demo_runs_when_installed(repository, tmp_path, kind):
    source = f"git+{repository.as_uri()}"
    if kind == "wheel":
        run("uv", "build", "--out-dir", tmp_path / "dist", cwd=repository)
        (source,) = (tmp_path / "dist").glob("*.whl")
    demo = "refclean", "demo", "--no-lab"
    output = run("uv", "run", "--isolated", "--no-project", "--with", source, *demo, cwd=tmp_path)
    assert "Cleaning helped" in output
    copied = tmp_path / "refclean-demo" / "tutorial.ipynb"
    assert copied.read_bytes() == (ROOT / "notebooks" / "tutorial.ipynb").read_bytes()
