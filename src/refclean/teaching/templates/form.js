// The name travels with the press of a button, so it can never arrive half typed.

const FORM = `
  <p role="status"></p>
  <fieldset style="border: 0; margin: 0; padding: 0">
    <label>Your name <input name="who" size="28" autocomplete="off" required></label>
    <button name="start">Start</button>
    <button name="resume">That was me: go on</button>
  </fieldset>`;

function render({ model, el }) {
  const form = el.appendChild(document.createElement("form"));
  form.className = "rc-sign-in tex2jax_ignore mathjax_ignore";
  form.style = "margin: 0 6px; font: 14px system-ui; color: var(--jp-ui-font-color0)";
  form.dataset.lmSuppressShortcuts = "true"; // keys pressed here are no notebook commands
  form.innerHTML = FORM;
  for (const part of form.querySelectorAll("input, button")) {
    part.style = "font: inherit; padding: 4px 10px; margin: 8px 4px";
  }
  form.querySelector("p").style.margin = "4px 0";
  form.onsubmit = (event) => {
    event.preventDefault();
    model.send({ name: form.who.value, resuming: event.submitter === form.resume });
  };
  // Inside JupyterLab, Enter does not submit a form by itself.
  form.who.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit(form.start);
  };
  const show = () => {
    form.querySelector("p").textContent = model.get("message");
    form.querySelector("fieldset").hidden = model.get("stage") === "closed";
    form.resume.hidden = model.get("stage") !== "taken";
  };
  model.on("change:message", show);
  model.on("change:stage", show);
  show();
}

export default { render };
