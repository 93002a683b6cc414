// The forms whose choices are the page's address: filters, and the workspace.
const form = document.querySelector("form[role=search]");
const [filterName, filterValue] = ["#filter-name", "#filter-value"].map((id) => document.querySelector(id));

// Arrow keys change a closed menu at each press, so the keyboard applies its choice with Enter.
let byKeyboard = false;
addEventListener("pointerdown", () => (byKeyboard = false));
addEventListener("keydown", (event) => {
  byKeyboard = true;
  if (event.key === "Enter" && event.target.matches("[data-auto] select[name]")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});
addEventListener("change", ({ target }) => {
  for (const field of document.querySelectorAll(`[data-depends-on="${target.name}"]`)) field.value = "";
  if (!byKeyboard && target.matches("[data-auto] :is(select[name], [type=checkbox])")) target.form.requestSubmit();
});

// After Back, a browser would show the later choices over the earlier page's data.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) document.querySelectorAll("[data-auto]").forEach((each) => each.reset());
});

filterName?.addEventListener("change", async () => {
  const name = filterName.value;
  filterValue.hidden = !name;
  filterValue.value = "";
  filterValue.list.replaceChildren();
  if (!byKeyboard) filterValue.focus();
  const workspace = new URLSearchParams(location.search).get("workspace") ?? "";
  const values = name ? await (await fetch(`/suggestions?${new URLSearchParams({ name, workspace })}`)).json() : [];
  if (filterName.value === name) filterValue.list.replaceChildren(...values.map((value) => new Option(value)));
});

// Choosing a suggestion is no typing, and needs no Enter.
filterValue?.addEventListener("input", ({ inputType }) => inputType === "insertReplacementText" && form.requestSubmit());

// Keeps the address short, and free of filters that the form no longer means.
form?.addEventListener("formdata", ({ formData }) => {
  const agent = new URLSearchParams(location.search).get("agent_name") ?? "";
  if (formData.has("agent_name") && formData.get("agent_name") !== agent) formData.delete("manifest_id");
  for (const { dataset, value } of form.querySelectorAll("[data-time-of]")) {
    const day = formData.get(dataset.timeOf);
    if (day && value) formData.set(dataset.timeOf, `${day}T${value}`);
  }
  if (filterValue?.value) {
    if (filterName.value.startsWith("include_")) formData.delete(filterName.value);
    formData.append(filterName.value, filterValue.value);
  }
  const kept = [...formData].filter(([name, value]) => value && (!name.startsWith("started_at") || formData.get("range") === "custom"));
  for (const name of new Set(formData.keys())) formData.delete(name);
  for (const [name, value] of kept) formData.append(name, value);
  // With its zone, the address means the same times to a colleague elsewhere.
  if (kept.some(([name]) => /_(from|to)$/.test(name)) && !formData.has("timezone")) {
    formData.set("timezone", document.querySelector("footer").dataset.zone);
  }
});
