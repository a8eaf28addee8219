// The browser's half of keys.py.
//
// While the focus is in the workbench, plain keys are ours and Jupyter never sees them, so a
// stray "x" or "d d" cannot delete the cell. Chords (Ctrl+S, Shift+Enter) and Tab stay Jupyter's.

const isArrow = (key) => key.startsWith("Arrow");

function render({ model, el }) {
  // The workbench is not in the page yet when this runs, so it is looked up at each event.
  const benchOf = (event) => {
    const bench = el.closest(".rc-bench");
    return bench?.contains(event.target) ? bench : null;
  };

  function onKey(event) {
    const { key, target } = event;
    const bench = benchOf(event);
    if (!bench || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Tab" || (key === "Enter" && event.shiftKey)) return;
    if (target.matches("input")) {
      if (key !== "Enter" && key !== "Escape") return;
      bench.focus({ preventScroll: true });
    } else if (key === "Escape" || key.trim().length === 1 || isArrow(key)) {
      if (!(isArrow(key) && target.matches("select"))) {
        event.preventDefault();
        // A key held down may run through the queue, but must not decide on all of it.
        if (!event.repeat || isArrow(key)) model.send({ key: key.toLowerCase() });
      }
    }
    event.stopPropagation();
  }

  // A clicked button may be disabled or redrawn next, and would take the focus away with it.
  function onClick(event) {
    const bench = benchOf(event);
    if (!bench || event.target.closest("input, select, label")) return;
    bench.tabIndex = 0;
    if (event.type === "pointerup" || event.target.closest("button")) {
      bench.focus({ preventScroll: true });
    }
  }

  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  window.addEventListener("keydown", onKey, options);
  window.addEventListener("pointerup", onClick, options);
  window.addEventListener("click", onClick, options);
  return () => listening.abort();
}

export default { render };
