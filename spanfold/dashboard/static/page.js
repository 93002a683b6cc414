// What any page may have: the theme switch, copying, raw text, images, rows that are links, and the search key.
const actions = {
  "#theme"() {
    const root = document.documentElement;
    const now = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    root.dataset.theme = now === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  },
  async "[data-copy]"(button) {
    const text = button.dataset.copy || button.closest(".text").querySelector(":scope > pre").textContent;
    // Browsers have no clipboard over plain HTTP, but for loopback.
    if (!navigator.clipboard) return prompt("Copy this:", text);
    await navigator.clipboard.writeText(text);
    const words = button.ariaLabel ? "ariaLabel" : "textContent";
    button.dataset.label ??= button[words];
    button[words] = "Copied";
    setTimeout(() => (button[words] = button.dataset.label), 1500);
  },
  "[data-raw]"(button) {
    const [formatted, raw] = button.closest(".text").children;
    button.ariaPressed = raw.hidden;
    [formatted.hidden, raw.hidden] = [raw.hidden, formatted.hidden];
  },
  ".attached"(button) {
    const dialog = document.body.appendChild(document.createElement("dialog"));
    dialog.append(button.firstChild.cloneNode());
    dialog.onclick = () => dialog.close();
    dialog.onclose = () => dialog.remove();
    dialog.showModal();
  },
  ".rows tbody td"(cell, target) {
    if (!target.closest("a, button, input") && getSelection().isCollapsed) cell.parentElement.querySelector("a")?.click();
  },
};

addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(actions)) {
    const element = target.closest(selector);
    if (element) act(element, target);
  }
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
  }
});

// Behind a proxy, only the browser knows the address by which the server is reached.
for (const lines of document.querySelectorAll("[data-origin]")) lines.textContent = lines.textContent.replace(lines.dataset.origin, location.origin);
