// A run's steps: their bars, folding, and fetching the one that is selected.

const DEEPEST_INDENT = 16;
const [overview, panel] = ["#overview", "#step"].map((id) => document.querySelector(id));
const list = document.querySelector("#steps");
let rows, selected, tabStop, loading;

const level = (row) => Number(row.ariaLevel);

// The page's policy forbids style attributes, but not setting styles from here.
function draw(row) {
  const [start, length] = row.dataset.bar.split(" ");
  row.style.cssText = `--start:${start};--length:${length};--depth:${Math.min(level(row) - 1, DEEPEST_INDENT)}`;
}

function fold(row, isOpen) {
  row.ariaExpanded = isOpen;
  let closedAt = isOpen ? Infinity : level(row);
  for (const below of rows.slice(rows.indexOf(row) + 1)) {
    if (level(below) <= level(row)) break;
    below.hidden = level(below) > closedAt;
    if (!below.hidden) closedAt = below.ariaExpanded === "false" ? level(below) : Infinity;
  }
}

function withStep(address, step) {
  const query = new URLSearchParams(address);
  for (const name of ["span", "call", "offset"]) query.delete(name);
  return `?${new URLSearchParams([...query, ...new URLSearchParams(step)])}`;
}

// A step starts at its top. On a phone it stands below the list, where a tap would seem to do nothing.
function revealDetail(wasPointedAt) {
  const { top, left } = panel.parentElement.getBoundingClientRect();
  const isBelow = left < list.getBoundingClientRect().right;
  if (isBelow ? wasPointedAt : top < 0) panel.parentElement.scrollIntoView();
}

async function select(step, wasPointedAt = false) {
  if (selected) selected.ariaSelected = null;
  selected = rows.find((row) => row.getAttribute("href") === step);
  if (selected) {
    selected.ariaSelected = "true";
    tabStop.tabIndex = -1;
    (tabStop = selected).tabIndex = 0;
    selected.focus();
  }
  history.replaceState(null, "", withStep(location.search, step));
  for (const link of document.querySelectorAll("[aria-label=Layout] a, [data-keeps-step]")) link.search = withStep(link.search, step);
  loading?.abort();
  loading = new AbortController();
  try {
    const response = step === "?" ? new Response("") : await fetch(`${location.search}&part=step`, { signal: loading.signal });
    if (!response.ok || response.redirected) return location.reload();
    panel.innerHTML = await response.text();
  } catch (error) {
    if (error.name === "AbortError") return;
    panel.textContent = "Spanfold did not answer. Select the step again to retry.";
  }
  overview.hidden = step !== "?";
  revealDetail(wasPointedAt);
}

function onClick(event) {
  const link = event.target.closest("#steps a, [data-step]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const isOnTheArrow = link.ariaExpanded && event.detail && event.clientX < link.firstChild.getBoundingClientRect().left;
  if (isOnTheArrow) fold(link, link.ariaExpanded === "false");
  else select(link.getAttribute("href"), true);
}

function onKey(event) {
  if (event.target.closest("input, select, textarea, dialog") || event.altKey || event.ctrlKey || event.metaKey) return;
  const row = event.target.closest("#steps a");
  const visible = rows.filter((each) => !each.hidden);
  const place = visible.indexOf(row ?? selected);
  const moves = { j: place + 1, k: place - 1 };
  // In a long text the arrows scroll it.
  if (!event.target.matches("pre") || event.target.scrollHeight <= event.target.clientHeight) {
    if (row || selected) Object.assign(moves, { ArrowDown: place + 1, ArrowUp: place - 1 });
  }
  if (row) Object.assign(moves, { Home: 0, End: visible.length - 1 });
  if (visible[moves[event.key]]) select(visible[moves[event.key]].getAttribute("href"));
  else if (row?.ariaExpanded && ["ArrowLeft", "ArrowRight"].includes(event.key)) fold(row, event.key === "ArrowRight");
  else if (event.key === "Escape") select("?");
  else return;
  event.preventDefault();
}

function takeUp(chosen, folded = []) {
  rows = [...list.querySelectorAll("a")];
  rows.forEach(draw);
  selected = rows.find((row) => (chosen ? row.getAttribute("href") === chosen : row.ariaSelected));
  if (selected) selected.ariaSelected = "true";
  tabStop = selected ?? rows[0];
  if (tabStop) tabStop.tabIndex = 0;
  for (const row of rows) if (row.ariaExpanded && folded.includes(row.getAttribute("href"))) fold(row, false);
}

// While a run goes on, its list is replaced. The choice, the folds, the focus and the place in it stay.
function keepAcrossTheSwap() {
  const chosen = selected?.getAttribute("href");
  const folded = rows.filter((row) => row.ariaExpanded === "false").map((row) => row.getAttribute("href"));
  const [scrolled, hadFocus] = [list.scrollTop, list.contains(document.activeElement)];
  const putBack = () => {
    takeUp(chosen, folded);
    list.scrollTop = scrolled;
    if (hadFocus) tabStop?.focus({ preventScroll: true });
  };
  addEventListener("swapped", putBack, { once: true });
}

if (panel) {
  takeUp();
  if (selected) list.scrollTop = selected.getBoundingClientRect().top - list.getBoundingClientRect().top - list.clientHeight / 3;
  addEventListener("click", onClick);
  addEventListener("keydown", onKey);
  addEventListener("swapping", keepAcrossTheSwap);
}
