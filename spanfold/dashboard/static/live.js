// Keeps each [data-live] part of a page up to date.
const SHORTEST_WAIT_MS = 2000;
// A slow query is asked less often, so that open tabs take little of the store's time.
const WAIT_PER_QUERY_MS = 15;
const LONGEST_WAIT_MS = 60000;
const PATIENCE_MS = 5000;
const GIVE_UP_MS = 45000;
const [results, offer] = ["#results", "#offer"].map((id) => document.querySelector(id));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parsed = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;
// Once someone reads the list, its rows stay where they are until they ask for the new ones.
let isBeingRead = false;

function replace(part, fresh) {
  const scrolled = part.querySelector(".scrolls")?.scrollLeft;
  part.replaceChildren(...fresh.childNodes);
  part.querySelector(".scrolls")?.scrollTo(scrolled, 0);
}

function offerOrShow(fresh) {
  const [now, next] = [results, fresh].map((each) => each.querySelector("[data-total]"));
  if (!isBeingRead || !now) return replace(results, fresh);
  const added = (next?.dataset.total ?? 0) - now.dataset.total;
  offer.hidden = now.textContent === next?.textContent && !added;
  offer.textContent = added > 0 ? `${added.toLocaleString("en")} new ${now.dataset.noun}${added > 1 ? "s" : ""}` : "Show changes";
  offer.onclick = () => {
    replace(results, fresh);
    offer.hidden = true;
    results.querySelector("tbody a")?.focus();
  };
}

function show(part, fresh) {
  if (part === results) return offerOrShow(fresh);
  if (!part.dataset.swaps) return replace(part, fresh);
  dispatchEvent(new Event("swapping"));
  for (const id of part.dataset.swaps.split(" ")) replace(document.getElementById(id), fresh.getElementById(id));
  dispatchEvent(new Event("swapped"));
}

async function follow(part) {
  let shown;
  if (part.childElementCount || part.dataset.swaps) await sleep(SHORTEST_WAIT_MS);
  while (document.querySelector(part.dataset.while ?? "main")) {
    const began = performance.now();
    const isInUse = part !== results && (!getSelection().isCollapsed || part.querySelector(".chosen"));
    if (!document.hidden && !isInUse) {
      const doubt = setTimeout(() => part.classList.add("stale"), PATIENCE_MS);
      try {
        const response = await fetch(part.dataset.live, { signal: AbortSignal.timeout(GIVE_UP_MS) });
        if (response.redirected) return location.reload();
        const html = await response.text();
        if (response.ok && html !== shown) show(part, parsed((shown = html)));
        part.classList.toggle("stale", !response.ok);
      } catch {
        part.classList.add("stale");
      }
      clearTimeout(doubt);
    }
    const wait = part.matches(".stale") ? 0 : (performance.now() - began) * WAIT_PER_QUERY_MS;
    await sleep(Math.min(Math.max(SHORTEST_WAIT_MS, wait), LONGEST_WAIT_MS));
  }
}

for (const type of ["pointermove", "pointerdown", "focusin"]) results?.addEventListener(type, () => (isBeingRead = true));
addEventListener("scroll", () => (isBeingRead = true));
document.querySelectorAll("[data-live]").forEach(follow);
