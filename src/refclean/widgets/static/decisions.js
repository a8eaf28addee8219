// The browser's half of decisions.py.

// Nobody judges a picture in less time, so a press that comes sooner was meant for the last one.
const LOOK_MS = 300;
const SEND_AGAIN_MS = 3000;
const READ_MS = 2000;
const STEPS = new Set(["undo", "redo"]);

const bytesOf = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);

function render({ model, el }) {
  const controls = el.appendChild(document.createElement("div"));
  const refusal = el.appendChild(document.createElement("p"));
  [controls.className, refusal.className, refusal.role] = ["rc-controls", "rc-refusal", "alert"];
  const bench = () => el.closest(".rc-bench");
  // These outlast the bar, which is made anew after each visit to the other screen.
  const memories = model.get("memory") ? (globalThis.refcleanMemories ??= {}) : {};
  const { drafts, sticky } = (memories[model.get("memory")] ??= { drafts: [], sticky: {} });
  const openForm = () => bench()?.querySelector("dialog form");
  let rows = new Int32Array();
  let pending = null;
  let sending = null;
  let looking = null;
  let isFresh = false;
  let refusedAt = 0;

  // Why this action cannot be taken now, if it cannot.
  function obstacle({ dataset: { decide: action }, form }) {
    const { drawn, off } = model.get("offered");
    if (bench()?.dataset.link === "lost") return "The connection to Python is lost.";
    if (pending) return "The decision before it was still being saved.";
    if (off[action]) return off[action];
    if (form || STEPS.has(action)) return; // These judge no picture.
    if (!drawn || isFresh) return "The next picture was only coming up.";
  }

  function say(words) {
    (openForm()?.querySelector("[role=alert]") ?? refusal).textContent = words;
    refusedAt = performance.now();
  }

  function decide(event) {
    const button = event.target.closest("[data-decide]");
    if (!button || !bench()?.contains(button)) return;
    event.preventDefault(); // A form stays open until Python has answered.
    const why = event.detail > 1 ? "A double click counts once." : obstacle(button);
    say(why ? `That press was not counted. ${why}` : "");
    if (why) return;
    const own = [...controls.querySelectorAll("[name]")].map(({ name, value }) => [name, value]);
    const fields = Object.fromEntries(button.form ? new FormData(button.form) : own);
    for (const { name, value } of button.attributes) {
      if (name.startsWith("data-field-")) fields[name.slice("data-field-".length)] = value;
    }
    const { number, rows: shown } = model.get("offered");
    const id = Math.random().toString(36).slice(2);
    const message = { id, action: button.dataset.decide, offer: number, fields };
    pending = { id, inForm: Boolean(button.form) };
    const send = () => {
      if (bench()?.dataset.link !== "lost") model.send(message, undefined, [bytesOf(shown)]);
    };
    send();
    sending = setInterval(send, SEND_AGAIN_MS);
    arm();
  }

  function arm() {
    const { id, refused } = model.get("answer");
    if (pending && id === pending.id) {
      clearInterval(sending);
      if (refused) say(`Your decision was not saved. ${refused}`);
      else if (pending.inForm) openForm()?.closest("dialog").close();
      [pending, isFresh] = [null, true];
    }
    if (pending || !model.get("offered").drawn) {
      clearTimeout(looking);
      looking = null;
    } else if (isFresh) {
      looking ??= setTimeout(() => {
        [isFresh, looking] = [false, null];
        arm();
      }, LOOK_MS);
    }
    el.classList.toggle("rc-saving", Boolean(pending));
    for (const button of controls.querySelectorAll("[data-decide]")) {
      button.ariaDisabled = String(Boolean(obstacle(button)));
    }
  }

  // A draft is what was typed and chosen for some polygons. It holds for any part of them too.
  const ownFields = () => controls.querySelectorAll("[name]:not([data-sticky])");
  const draftFor = () => drafts.findLast((draft) => rows.every((row) => draft.rows.has(row)));

  function keepDraft({ target }) {
    if ("sticky" in target.dataset) sticky[target.name] = target.value;
    if (!rows.length || target.name in sticky) return;
    const last = draftFor();
    const fields = { ...last?.fields, [target.name]: target.value };
    if (last?.rows.size === rows.length) last.fields = fields;
    else drafts.push({ rows: new Set(rows), fields });
  }

  function fill() {
    const { rows: shown, presets } = model.get("offered");
    rows = new Int32Array(bytesOf(shown));
    const held = { ...presets, ...(rows.length ? draftFor()?.fields : {}) };
    for (const field of ownFields()) {
      if (field.value !== (held[field.name] ?? "")) field.value = held[field.name] ?? "";
      if (!rows.length && field === document.activeElement) bench().focus({ preventScroll: true });
      field.disabled = !rows.length;
    }
    arm();
  }

  function draw() {
    if (controls.contains(document.activeElement)) bench().focus({ preventScroll: true });
    controls.innerHTML = model.get("html");
    for (const field of controls.querySelectorAll("[data-sticky]")) {
      field.value = sticky[field.name] ?? field.value;
    }
    fill();
  }

  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  for (const type of ["pointerdown", "keydown"]) {
    const clear = () => performance.now() - refusedAt > READ_MS && say("");
    window.addEventListener(type, clear, options);
  }
  window.addEventListener("click", decide, options);
  window.addEventListener("rc-link", arm, options);
  controls.addEventListener("input", keepDraft);
  const changes = { "change:html": draw, "change:offered": fill, "change:answer": arm };
  for (const [change, follow] of Object.entries(changes)) model.on(change, follow);
  draw();
  return () => {
    clearInterval(sending);
    listening.abort();
    for (const [change, follow] of Object.entries(changes)) model.off(change, follow);
  };
}

export default { render };
