// The browser's half of pane.py.

// Scrolls the pane alone: scrollIntoView would move the notebook as well.
function reveal(el, item) {
  const [outer, inner] = [el.getBoundingClientRect(), item.getBoundingClientRect()];
  el.scrollTop += Math.min(inner.top - outer.top, Math.max(inner.bottom - outer.bottom, 0));
}

function render({ model, el }) {
  let revealed = null;

  function draw() {
    const { scrollLeft, scrollTop } = el;
    el.innerHTML = model.get("html");
    el.scrollTo(scrollLeft, scrollTop);
    const current = el.querySelector("[data-reveal]");
    if (current && current.dataset.reveal !== revealed) reveal(el, current);
    revealed = current?.dataset.reveal;
  }

  el.addEventListener("click", (event) => {
    const target = event.target.closest("[data-action]");
    if (target) model.send({ action: target.dataset.action, value: target.dataset.value });
  });
  const fade = () => el.classList.toggle("rc-waiting", model.get("waiting"));
  model.on("change:html", draw);
  model.on("change:waiting", fade);
  draw();
  return () => {
    model.off("change:html", draw);
    model.off("change:waiting", fade);
  };
}

export default { render };
