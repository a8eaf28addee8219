// The browser's half of pane.py.

const FADE_MS = 300;

// Scrolls the pane alone: scrollIntoView would move the notebook as well.
function reveal(el, item) {
  const [outer, inner] = [el.getBoundingClientRect(), item.getBoundingClientRect()];
  el.scrollTop += Math.min(inner.top - outer.top, Math.max(inner.bottom - outer.bottom, 0));
}

function render({ model, el }) {
  let revealed = null;
  let fading = null;

  function draw() {
    // With the part that has the focus gone, the next keys would be Jupyter's.
    if (el.contains(document.activeElement)) el.closest(".rc-bench").focus({ preventScroll: true });
    el.innerHTML = model.get("html");
    // Measuring forces a layout, so it waits until the other panes have been drawn too.
    requestAnimationFrame(() => {
      const current = el.querySelector("[data-reveal]");
      if (current && current.dataset.reveal !== revealed) reveal(el, current);
      revealed = current?.dataset.reveal;
    });
  }

  function fade() {
    clearTimeout(fading);
    el.classList.toggle("rc-waiting", false);
    if (model.get("waiting")) fading = setTimeout(() => el.classList.add("rc-waiting"), FADE_MS);
  }

  function popUp({ html }) {
    const bench = el.closest(".rc-bench");
    if (!bench?.matches(":focus-within") || bench.querySelector("dialog")) return;
    const dialog = bench.appendChild(document.createElement("dialog"));
    dialog.innerHTML = html;
    if (!dialog.querySelector("form")) dialog.onclick = () => dialog.close();
    dialog.onclose = () => dialog.remove();
    dialog.showModal();
  }

  el.addEventListener("click", (event) => {
    const button = event.target.closest("button[data-action]");
    if (button) model.send({ action: button.dataset.action, value: button.dataset.value });
  });
  el.addEventListener("change", ({ target: { dataset, value } }) => {
    if (value) model.send({ action: dataset.action, value });
  });
  const changes = { "change:html": draw, "change:waiting": fade, "msg:custom": popUp };
  for (const [change, follow] of Object.entries(changes)) model.on(change, follow);
  draw();
  return () => {
    for (const [change, follow] of Object.entries(changes)) model.off(change, follow);
  };
}

export default { render };
