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

  el.addEventListener("click", (event) => {
    const target = event.target.closest("[data-action]");
    if (target) model.send({ action: target.dataset.action, value: target.dataset.value });
  });
  model.on("change:html", draw);
  model.on("change:waiting", fade);
  draw();
  return () => {
    model.off("change:html", draw);
    model.off("change:waiting", fade);
  };
}

export default { render };
