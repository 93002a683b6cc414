// With a key for several workspaces, each tab and each copied link keeps to its own.

const workspace = document.querySelector(".account select")?.value;

function pinned(address) {
  const url = new URL(address, location);
  url.searchParams.set("workspace", workspace);
  return url;
}

function pinLink({ target }) {
  const link = target.closest?.("a:not(#steps a, [data-step], .skip)");
  // A link in a message leads to another site.
  const address = link && new URL(link.getAttribute("href") ?? "", location);
  if (address?.origin === location.origin && link.hasAttribute("href")) link.setAttribute("href", pinned(address));
}

if (workspace) {
  history.replaceState(null, "", pinned(location));
  for (const part of document.querySelectorAll("[data-live]")) part.dataset.live = pinned(part.dataset.live);
  for (const form of document.querySelectorAll("main form[method=post]")) form.action = pinned(form.action);
  document.querySelector("[role=search]")?.addEventListener("formdata", (event) => event.formData.set("workspace", workspace));
  // Links come and go with the live parts, so each is pinned as it is reached for.
  for (const type of ["pointerover", "focusin", "click"]) addEventListener(type, pinLink, true);
}
