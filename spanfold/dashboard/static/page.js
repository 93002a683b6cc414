// What any page may have: the theme switch, copying, forms and the search key.

const actions = {
  "#theme"() {
    const root = document.documentElement;
    const now = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    root.dataset.theme = now === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  },
  async "[data-copy]"(button) {
    // Browsers have no clipboard over plain HTTP, but for loopback.
    if (!navigator.clipboard) return prompt("Copy this:", button.dataset.copy);
    await navigator.clipboard.writeText(button.dataset.copy);
    button.dataset.label ??= button.textContent;
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = button.dataset.label), 1500);
  },
  "[data-add]"() {
    const messages = document.querySelector("#messages");
    messages.append(document.querySelector("template").content.cloneNode(true));
    messages.lastElementChild.querySelector("textarea").focus();
  },
  "[data-remove]"(button) {
    button.closest(".message").remove();
  },
  ".rows td:not(:has(a))"(cell) {
    if (getSelection().isCollapsed) cell.parentElement.querySelector("a").click();
  },
};

addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(actions)) {
    const element = target.closest(selector);
    if (element) act(element);
  }
});

// Arrow keys change a closed menu at each press, so the keyboard applies its choice with Enter.
let byKeyboard = false;
addEventListener("pointerdown", () => (byKeyboard = false));
addEventListener("change", ({ target }) => {
  if (!byKeyboard && target.matches("[data-auto] :is(select, [type=checkbox])")) target.form.requestSubmit();
});

addEventListener("keydown", (event) => {
  byKeyboard = true;
  const { key, target } = event;
  const search = document.querySelector("[type=search]");
  if (key === "/" && search && !target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
  } else if (key === "Enter" && target.form && (event.ctrlKey || event.metaKey || target.matches("[data-auto] select"))) {
    event.preventDefault();
    target.form.requestSubmit();
  }
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  if (form.dataset.busy) {
    form.ariaBusy = "true";
    form.querySelector(".primary").textContent = form.dataset.busy;
  }
});

// Keeps the list's address short, and free of filters that the form no longer means.
document.querySelector("[role=search]")?.addEventListener("formdata", ({ formData }) => {
  const agent = new URLSearchParams(location.search).get("agent_name") ?? "";
  if (formData.has("agent_name") && formData.get("agent_name") !== agent) formData.delete("manifest_id");
  for (const [name, value] of [...formData]) {
    if (!value || (name.startsWith("started_at") && formData.get("range") !== "custom")) formData.delete(name);
  }
});

// A reload would otherwise post the form again, and make another key.
if (document.querySelector("#created")) history.replaceState(null, "", location);
