// Sends each form that changes something without leaving its page, so that no mistake or lost sign-in costs the typing.
// A double click's second half must not send the form again, however quick the reply was.
const SHORTEST_BUSY_MS = 600;
const running = new Map();
const draftKey = (form) => `draft ${new URL(form.action).href.split("#")[0]}`;
const fieldsOf = (form) => [...new FormData(form)];

function restore(form) {
  const saved = JSON.parse(sessionStorage.getItem(draftKey(form)));
  if (!saved) return;
  const values = Map.groupBy(saved, ([name]) => name);
  form.dispatchEvent(new CustomEvent("restoring", { detail: values, bubbles: true }));
  for (const field of form.querySelectorAll(":is(input, select, textarea)[name]")) {
    const own = values.get(field.name) ?? [];
    if (field.matches("[type=checkbox], [type=radio]")) field.checked = own.some(([, value]) => value === field.value);
    else if (own.length) field.value = own.shift()[1];
  }
  form.closest("details")?.setAttribute("open", "");
}

function keep({ target }) {
  const form = target.closest("form[data-draft]");
  try {
    if (form) sessionStorage.setItem(draftKey(form), JSON.stringify(fieldsOf(form)));
  } catch {
    // The browser has no room for a very long prompt. It stays in the page all the same.
  }
}

function complain(form, name, words) {
  const note = Object.assign(document.createElement("p"), { className: "mistake", role: "alert" });
  const field = form.querySelector(`[name="${CSS.escape(name)}"]:not([type=hidden])`);
  note.append(field || !name ? words : `${name}: ${words}`);
  (field?.closest("fieldset") ?? field?.closest("label") ?? form.querySelector("[data-mistakes]") ?? form).append(note);
  field?.setAttribute("aria-invalid", "true");
  field?.closest("details")?.setAttribute("open", "");
  field?.focus();
  return note;
}

function showPage(form, html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  for (const part of document.querySelectorAll("[data-result]")) {
    part.replaceChildren(...page.getElementById(part.id).childNodes);
    part.scrollIntoView({ block: "nearest" });
  }
  if ("resets" in form.dataset) form.reset();
}

// Returns true if the browser is on its way to another page.
async function send(form, body, signal) {
  const address = new URL(form.action);
  const workspace = new URLSearchParams(location.search).get("workspace");
  if (workspace) address.searchParams.set("workspace", workspace);
  const response = await fetch(address, { method: "POST", body, signal, headers: { Accept: "application/json" } });
  if (!response.ok) throw new Error(response.statusText);
  if (!response.headers.get("content-type").includes("json")) return showPage(form, await response.text());
  const reply = await response.json();
  if (reply.location) {
    sessionStorage.removeItem(draftKey(form));
    const isHere = new URL(reply.location, location).href.split("#")[0] === location.href.split("#")[0];
    if (isHere) location.reload();
    else location.assign(reply.location);
    return true;
  }
  if (reply.sign_in) {
    const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", text: "Sign in in a new tab" });
    complain(form, "", "Your sign-in has ended. ").append(link, ", and then send this again.");
  }
  for (const [name, words] of Object.entries(reply.mistakes ?? {})) complain(form, name, words);
}

function setBusy(form, request) {
  if (request) running.set(form, request);
  else running.delete(form);
  form.ariaBusy = request ? "true" : null;
  if (!form.dataset.busy) return;
  const button = form.querySelector(".primary");
  button.dataset.label ??= button.textContent;
  button.textContent = request ? form.dataset.busy : button.dataset.label;
  form.querySelector("[data-cancel]").hidden = !request;
}

addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("main form[method=post]:not([data-plain])")) return;
  event.preventDefault();
  if (running.has(form) || (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm))) return;
  for (const note of form.querySelectorAll(".mistake")) note.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  const request = new AbortController();
  const soonest = new Promise((resolve) => setTimeout(resolve, SHORTEST_BUSY_MS));
  setBusy(form, request);
  try {
    if (await send(form, new URLSearchParams(new FormData(form, submitter)), request.signal)) return;
    if (!form.querySelector(".mistake") && !form.dataset.busy) await soonest;
  } catch (error) {
    if (error.name !== "AbortError") complain(form, "", "This was stopped, or Spanfold did not answer. What you typed is still here.");
  }
  setBusy(form, null);
});

addEventListener("click", (event) => {
  const form = event.target.closest("main form[method=post]");
  if (form && event.detail > 1 && event.target.matches("button:not([type])")) event.preventDefault();
  if (event.target.matches("[data-cancel]") && event.detail < 2) running.get(form)?.abort();
  if (event.target.matches("[data-discard]")) {
    sessionStorage.removeItem(draftKey(form));
    location.reload();
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form) {
    event.preventDefault();
    event.target.form.requestSubmit(event.target.form.querySelector(".primary"));
  }
});

addEventListener("input", keep);
// Signing out leaves nothing of the runs in the browser.
document.querySelector("[action='/sign-out']")?.addEventListener("submit", () => sessionStorage.clear());
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) [...running.keys()].forEach((form) => setBusy(form, null));
  else document.querySelectorAll("form[data-draft]").forEach(restore);
});
