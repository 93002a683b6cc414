// A run's steps: their bars, folding, and fetching the one that is selected.

const DEEPEST_INDENT = 16;
const rows = [...document.querySelectorAll("#steps a")];
const [overview, panel] = ["#overview", "#step"].map((id) => document.querySelector(id));
let selected = rows.find((row) => row.ariaSelected);
let tabStop = selected ?? rows[0];
let loading;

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
  for (const name of ["span", "call"]) query.delete(name);
  return `?${new URLSearchParams([...query, ...new URLSearchParams(step)])}`;
}

async function select(step) {
  if (selected) selected.ariaSelected = null;
  selected = rows.find((row) => row.getAttribute("href") === step);
  if (selected) {
    selected.ariaSelected = "true";
    tabStop.tabIndex = -1;
    (tabStop = selected).tabIndex = 0;
    selected.focus();
  }
  history.replaceState(null, "", withStep(location.search, step));
  for (const link of document.querySelectorAll("[aria-label=Layout] a")) link.search = withStep(link.search, step);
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
}

function onClick(event) {
  const link = event.target.closest("#steps a, [data-step]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const isOnTheArrow = link.ariaExpanded && event.detail && event.clientX < link.firstChild.getBoundingClientRect().left;
  if (isOnTheArrow) fold(link, link.ariaExpanded === "false");
  else select(link.getAttribute("href"));
}

function onKey(event) {
  if (event.target.closest("input, select, textarea, pre") || event.altKey || event.ctrlKey || event.metaKey) return;
  const row = event.target.closest("#steps a");
  const visible = rows.filter((each) => !each.hidden);
  const place = visible.indexOf(row ?? selected);
  const moves = { j: place + 1, k: place - 1 };
  if (row) Object.assign(moves, { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: visible.length - 1 });
  if (visible[moves[event.key]]) select(visible[moves[event.key]].getAttribute("href"));
  else if (row?.ariaExpanded && ["ArrowLeft", "ArrowRight"].includes(event.key)) fold(row, event.key === "ArrowRight");
  else if (event.key === "Escape") select("?");
  else return;
  event.preventDefault();
}

if (panel) {
  rows.forEach(draw);
  if (tabStop) tabStop.tabIndex = 0;
  selected?.scrollIntoView({ block: "nearest" });
  addEventListener("click", onClick);
  addEventListener("keydown", onKey);
}
