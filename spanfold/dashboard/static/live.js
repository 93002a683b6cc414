// Keeps each [data-live] part of the list up to date.

const SHORTEST_WAIT_MS = 2000;
// A slow query is asked less often, so that open tabs take little of the store's time.
const WAIT_PER_QUERY_MS = 15;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function show(part, html) {
  const focused = part.contains(document.activeElement) && document.activeElement.pathname;
  const scrolled = part.querySelector(".scrolls")?.scrollLeft;
  part.innerHTML = html;
  part.querySelector(".scrolls")?.scrollTo(scrolled, 0);
  if (focused) part.querySelector(`[href^="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

async function follow(part) {
  let shown;
  if (part.childElementCount) await sleep(SHORTEST_WAIT_MS);
  for (;;) {
    const began = performance.now();
    const isBeingRead = !getSelection().isCollapsed && part.contains(getSelection().anchorNode);
    if (!document.hidden && !isBeingRead) {
      try {
        const response = await fetch(part.dataset.live);
        if (response.redirected) return location.reload();
        const html = await response.text();
        if (response.ok && html !== shown) show(part, (shown = html));
        part.classList.toggle("stale", !response.ok);
      } catch {
        part.classList.add("stale");
      }
    }
    await sleep(Math.max(SHORTEST_WAIT_MS, (performance.now() - began) * WAIT_PER_QUERY_MS));
  }
}

document.querySelectorAll("[data-live]").forEach(follow);
