"""What a hasty hand, a busy kernel or a bad network can do, behind a URL prefix as on a hub."""

import numpy as np
import pytest
from playwright.sync_api import expect

from .lab import FIND, Lab, Server, until
from .relay import Relay

pytestmark = pytest.mark.browser

SETUP = """import uuid
from sklearn.naive_bayes import GaussianNB
import refclean as rc
scene = rc.datasets.indian_pines()
cube, plots = scene.cube[::20], scene.reference[::6].reset_index(drop=True).drop(columns="label")
plots["cover"] = plots["cover"].replace("Woods", "6230")
stack = rc.extract(cube, rc.read_reference(plots.assign(n=plots.index), label="cover", id="n"))"""
SHOW = """review = rc.Review(stack, f"{uuid.uuid4()}.refclean")
bench = rc.workbench(review, cube=cube, model=GaussianNB(), repeats=1)
bench"""
_DISMISS = "document.querySelector('.jp-Dialog button').click()"
LOG = "review.log[['action', 'polygon', 'new_label', 'reason']].values.tolist()"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hub"), "/user/ann/") as running:
        yield running


@pytest.fixture(scope="module")
def relay(server):
    with Relay(server.port) as running:
        yield running


@pytest.fixture(scope="module")
def notebook(lab, server, relay):
    hub = Lab(lab.browser, server, relay.port)
    hub.write("slips.ipynb", SETUP, SHOW)
    with hub.open("slips.ipynb") as opened:
        # Jupyter's own word on the connection comes whenever it next happens to ask the server.
        dialogue = opened.page.locator(".jp-Dialog").first
        opened.page.add_locator_handler(dialogue, lambda: opened.page.evaluate(_DISMISS))
        opened.run_cell(0)
        yield opened


@pytest.fixture
def view(notebook, relay):
    """A fresh review with its first suspect on show, in which each polygon's id is its row."""
    notebook.run_cell(1)
    notebook.run("assert bench.wait(150)")
    view = notebook.bench()
    view[".rc-hints"].click()
    view.step()
    yield view
    relay.mend()
    assert notebook.errors == []


def log_of(notebook, view):
    """The log, once Python has answered the page."""
    expect(view[".rc-saving"]).to_have_count(0)
    return notebook.value(LOG)


def test_a_menu_has_the_keys_only_while_it_is_used(notebook, view):
    keyboard, label, reason = view.page.keyboard, view["[name=label]"], view["[name=reason]"]
    label.focus()
    keyboard.type("6230")
    expect(label).to_have_value("6230")
    reason.focus()
    keyboard.type("2")
    label.focus()
    keyboard.type("Grass-t")
    expect(label).to_have_value("Grass-trees")
    assert log_of(notebook, view) == []

    second = view.step()
    suggested = label.input_value()
    assert suggested == notebook.value(f"review.suspects().suggested_label[{second}]")
    keyboard.press("r")
    third = view.on_show()
    reason.focus()
    fourth = view.step()
    keyboard.press("f")
    fifth = view.on_show()
    label.click()
    keyboard.type("Wheat")
    keyboard.press("Enter")
    expect(label).not_to_be_focused()
    keyboard.press("r")
    assert third not in (second, fourth)
    assert log_of(notebook, view) == [
        ["relabel", second, suggested, ""],
        ["flag", fourth, None, "shade"],
        ["relabel", fifth, "Wheat", ""],
    ]


def test_words_stay_with_their_polygon(notebook, view):
    keyboard, words = view.page.keyboard, view["[name=words]"]
    first = view.on_show()
    words.click()
    keyboard.type("fresh ruts")
    second = view.step()
    expect(words).to_have_value("")
    keyboard.press("f")
    view.on_show()
    notebook.run(f"bench.selection = {first}")
    expect(words).to_have_value("fresh ruts")
    view.button("Keep").click()
    assert log_of(notebook, view) == [
        ["flag", second, None, ""],
        ["keep", first, None, "fresh ruts"],
    ]


def test_a_double_click_or_a_bouncing_key_decides_once(notebook, view):
    first = view.on_show()
    view.button("Flag").dblclick()
    expect(view[".rc-refusal"]).to_contain_text("A double click counts once")

    # The second click of a slow double click finds the next suspect ready.
    second = view.on_show()
    view.page.mouse.down(click_count=2)
    view.page.mouse.up(click_count=2)
    assert log_of(notebook, view) == [["flag", first, None, ""]]

    # Here the key comes again at the very moment when the next suspect is drawn.
    view.root.evaluate(_PRESS_AT_NEXT_CHIP)
    view.page.keyboard.press("k")
    expect(view[".rc-refusal"]).to_contain_text("The next picture was only coming up")
    assert log_of(notebook, view)[1:] == [["keep", second, None, ""]]


_PRESS_AT_NEXT_CHIP = """(bench) => {
  const shown = () => bench.querySelector(".rc-strip span").textContent;
  const before = shown();
  const watch = new MutationObserver(() => {
    if (shown() === before || bench.querySelector(".rc-saving")) return;
    watch.disconnect();
    bench.dispatchEvent(new KeyboardEvent("keydown", { key: "k", bubbles: true }));
  });
  watch.observe(bench, { subtree: true, childList: true, attributes: true });
}"""


def test_a_busy_kernel_shows_and_takes_only_what_was_on_screen(notebook, view):
    keyboard, first = view.page.keyboard, view.on_show()
    notebook.occupy()
    keyboard.type("kkk")
    expect(view[".rc-link-state"]).to_contain_text("Waiting for Python")
    expect(view[".rc-refusal"]).to_contain_text("not counted")
    notebook.release()
    expect(view[".rc-link-state"]).to_have_text("")
    view.on_show()

    notebook.occupy()
    keyboard.press("ArrowDown")
    keyboard.press("f")
    notebook.release()
    expect(view[".rc-refusal"]).to_contain_text("Your decision was not saved")
    assert log_of(notebook, view) == [["keep", first, None, ""]]


@pytest.mark.parametrize("lost", ["up", "down"], ids=["the decision", "its answer"])
def test_a_dropped_connection_loses_nothing_and_adds_nothing(notebook, view, relay, lost):
    first, keyboard = view.on_show(), view.page.keyboard
    relay.stall(lost)
    keyboard.type("fff")
    expect(view[".rc-link-state"]).to_contain_text("Waiting for Python")
    relay.cut()
    expect(view[".rc-link-state"]).to_contain_text("connection to Python is lost")
    keyboard.press("f")
    relay.mend()

    second = view.on_show()
    expect(view[".rc-link-state"]).to_have_text("")
    expect(view[".rc-tally"]).to_contain_text("1 flagged")
    view.wait("layout", f"source.data.marker[{first}] === 'x'")
    assert view.selected_rows() == notebook.value("bench.selection") == [second]
    assert log_of(notebook, view) == [["flag", first, None, ""]]


def test_the_blind_spot_check_is_answered_undone_and_paused(notebook, view):
    def await_answers(count):
        expect(view[".rc-tally"]).to_contain_text(f"{count} of 60 answered")
        expect(view.button("Cannot tell")).to_be_enabled()

    first = view.on_show()
    view["[name=words]"].fill("fresh ruts")
    view["[name=reason]"].select_option("shade")
    view[".rc-colour select"].select_option(index=2)
    expect(view[".rc-key"]).to_contain_text("flagged")
    view.button("Spot check").click()
    view.button("Start with 60 polygons").click()
    await_answers(0)
    expect(view[".rc-views .rc-chip"]).to_have_count(2)
    view.wait("spectra", "source.data.ys.length === 2")
    assert view[".rc-scatter-card, .rc-map-card, .rc-table, .rc-queue, .rc-story"].count() == 0
    assert not view.read("layout", "true") and not view.read("map", "true")

    view['.rc-choices [data-field-label="Wheat"]'].dblclick()
    await_answers(1)
    for count, key in (2, "c"), (3, "2"), (2, "u"), (3, "1"):
        view.page.keyboard.press(key)
        await_answers(count)
    view.page.keyboard.type("fkp")
    expect(view.button("Spot check (57 to go)")).to_be_visible()
    view.wait("layout", "source.data.x.some(Number.isFinite)")
    assert notebook.value("review.spot_check(0).answers.tolist()") == ["Wheat", None, "6230"]
    assert notebook.value("len(review.decisions)") == 0
    notebook.run(f"bench.selection = {first}")
    expect(view["[name=words]"]).to_have_value("fresh ruts")
    expect(view["[name=reason]"]).to_have_value("shade")
    expect(view[".rc-key"]).to_contain_text("flagged")


#: Notes what the screen shows at each press of a deciding button, and whether the page took it.
_WITNESS = """(bench) => {
  window.presses = [];
  const text = (selector) => bench.querySelector(selector)?.textContent ?? "";
  const value = (name) => bench.querySelector(`[name=${name}]`).value;
  let press = null;
  bench.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-decide]");
    if (!button || text(".rc-refusal").includes("not counted")) return;
    presses.push((press = {
      action: button.dataset.decide,
      count: parseInt(text(".rc-selection b")),
      chips: [...bench.querySelectorAll(".rc-strip span")].map((chip) => chip.textContent),
      plotted: [...(FIND)("layout", 0).source.selected.indices],
      label: value("label"),
      reason: button.dataset.fieldReason ?? value("reason"),
      words: value("words").trim(),
    }));
  });
  new MutationObserver(() => {
    if (text(".rc-refusal").includes("not saved")) press.refused = true;
  }).observe(bench.querySelector(".rc-refusal"), { childList: true });
}"""


def test_after_a_random_walk_the_log_holds_what_the_screen_showed(notebook, view):
    page, rng = view.page, np.random.default_rng(0)
    view.root.evaluate(_WITNESS.replace("FIND", FIND))
    places = view.places()
    frame = np.reshape(view.frame(), (2, 2)) + np.array([[2], [-2]])

    def click(selector, clicks=1):
        """Click where such a part is now, whatever is there by then."""
        if boxes := view[selector].evaluate_all(_MIDDLES):
            page.mouse.click(*rng.choice(boxes), click_count=clicks)

    def lasso():
        centre = rng.choice(places)
        view.lasso(*np.clip([centre - 12, centre + 12], *frame).ravel())

    def type_in(name, keys):
        view[f"[name={name}]"].evaluate("(field) => field.focus()")
        page.keyboard.type(keys)
        page.keyboard.press(rng.choice(["Enter", "ArrowDown"]))

    looks = [
        lambda: page.keyboard.press("ArrowDown"),
        lambda: page.keyboard.press(rng.choice(["ArrowUp", "ArrowRight", "g", "x", "o"])),
        lambda: click(".rc-queue button, .rc-selection button"),
        lambda: click(".rc-legend button:not(.rc-link)"),
        lambda: type_in("words", rng.choice(["fir", "k 1", "r"])),
        lambda: type_in("label", rng.choice(["Wh", "62", "Gr"])),
        lambda: type_in("reason", rng.choice(list("246"))),
        lasso,
        lasso,
    ]
    decisions = [
        lambda: page.keyboard.press(rng.choice(list("fkrv15uy"))),
        lambda: page.keyboard.type(rng.choice(["ff", "kr", "rk"])),
        lambda: click(".rc-controls [data-decide]:not(.rc-unseen)", int(rng.integers(1, 3))),
    ]
    for _ in range(45):
        for _ in range(rng.integers(1, 3)):
            rng.choice(looks)()
        if rng.random() < 0.7:
            page.wait_for_function(_SETTLED)
        rng.choice(decisions)()

    log_of(notebook, view)
    presses = [press for press in page.evaluate("presses") if "refused" not in press]
    entries = notebook.value(
        "[[e.action, sorted(e.polygons), e.label, e.reason] for e in review._log.state().entries]"
    )
    assert [entry[0] for entry in entries] == [press["action"] for press in presses]
    assert len(entries) > 10
    for (action, polygons, label, reason), press in zip(entries, presses, strict=True):
        if action not in ("undo", "redo"):
            chips = {int(chip.split()[-1]) for chip in press["chips"]}
            assert (polygons, len(polygons)) == (sorted(press["plotted"]), press["count"])
            assert chips and chips <= set(polygons)
            assert label == (press["label"] if action == "relabel" else None)
            said = [press["reason"] * (action == "flag"), press["words"]]
            assert reason == "; ".join(filter(None, said))


_MIDDLES = """(parts) => parts.flatMap((part) => {
  const { x, y, width, height } = part.getBoundingClientRect();
  const middle = [x + width / 2, y + height / 2];
  return part.contains(document.elementFromPoint(...middle)) ? [middle] : [];
})"""
_SETTLED = """!document.querySelector(".rc-saving") && (
  document.querySelector(".rc-flag").ariaDisabled === "false" ||
  document.querySelector("[name=words]").disabled)"""


def test_a_restarted_server_is_said_and_the_buttons_are_off(notebook, view, server):
    first = view.on_show()
    view.decide("k")
    view.on_show()
    path = notebook.value("review.path.name")
    server.restart()
    expect(view[".rc-link-state"]).to_contain_text("connection to Python is lost")
    until(lambda: notebook.page.evaluate(_SERVER_ANSWERS), "the new server")
    for name in "Flag", "Keep", "Relabel", "Undo":
        expect(view[f'[data-decide="{name.lower()}"]'].first).to_be_disabled()
    expect(view[".rc-link-state"]).to_contain_text("connection to Python is lost")

    notebook.page.reload()
    notebook.wait_for_kernel()
    notebook.run_cell(0)
    notebook.run(f"review = rc.Review(stack, {path!r})")
    assert notebook.value(LOG) == [["keep", first, None, ""]]


_SERVER_ANSWERS = "jupyterapp.serviceManager.kernels.refreshRunning().then(() => true, () => false)"
