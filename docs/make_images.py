"""Run the examples of each page that saves a picture which it shows, and keep that picture.

The workbench saves none, so the first example of its page is photographed in Chromium.
"""

import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

DOCS = Path(__file__).resolve().parent
FIRST_DECISIONS = """for _ in range(7):
    ids = bench.review.suspects().index[:10]
    wrong = ids.isin(scene.key.index)
    bench.review.flag(ids[wrong])
    bench.review.keep(ids[~wrong])
assert bench.wait(150)"""


def photograph_workbench(example: str) -> None:
    sys.path.insert(0, str(DOCS.parent))
    from tests.browser.lab import jupyter

    with TemporaryDirectory() as folder, jupyter(Path(folder)) as lab:
        lab.write("workbench.ipynb", example)
        with lab.open("workbench.ipynb") as notebook:
            notebook.run_cell(0)
            notebook.run(FIRST_DECISIONS)
            view = notebook.bench()
            view.button("Whole window").click()
            view.step()
            notebook.page.mouse.move(0, 0)
            notebook.run("assert bench.wait(150)")
            notebook.page.wait_for_timeout(2000)  # for the browser to paint
            notebook.page.screenshot(path=DOCS / "images" / "workbench.png")


for page in [DOCS / name for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
    text = page.read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)
    if page.name == "workbench.md":
        photograph_workbench(examples[0])
    for name in re.findall(r"\(images/(.+?)\)", text):
        if saving := [n for n, example in enumerate(examples) if f'"{name}"' in example]:
            with TemporaryDirectory() as folder, chdir(folder):
                exec("\n".join(examples[: saving[0] + 1]), {})
                shutil.copy(name, DOCS / "images" / name)
