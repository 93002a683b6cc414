// Tooltips on charts, and narrowing the page's time with a click or a drag.
const tip = Object.assign(document.createElement("div"), { id: "tip", role: "tooltip", hidden: true });
let pressed;
let dragged = [];
document.body.append(tip);

function choose(columns) {
  for (const column of dragged) column.classList.remove("chosen");
  dragged = columns;
  for (const column of dragged) column.classList.add("chosen");
}

function narrow(columns) {
  const query = new URLSearchParams(location.search);
  for (const name of ["range", "cursor", "trail", "offset", "interval"]) query.delete(name);
  query.set("started_at_from", columns[0].dataset.from);
  query.set("started_at_to", columns.at(-1).dataset.to);
  location.search = query;
}

addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const mark = target.closest?.("[data-tip]");
  tip.hidden = !mark;
  if (!mark) return;
  tip.textContent = mark.dataset.tip;
  tip.style.left = `${Math.max(Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${clientY + 16}px`;
  const column = target.closest("[data-from]");
  if (pressed && column?.parentNode === pressed.parentNode) {
    const every = [...column.parentNode.querySelectorAll("[data-from]")];
    const [first, last] = [pressed, column].map((each) => every.indexOf(each)).sort((one, other) => one - other);
    choose(every.slice(first, last + 1));
  }
});

addEventListener("pointerdown", (event) => {
  pressed = event.button ? null : event.target.closest("[data-from]");
  // The browser would drag a bar's link.
  if (pressed && event.pointerType === "mouse") event.preventDefault();
});

addEventListener("pointerup", () => {
  if (dragged.length > 1) narrow(dragged);
  pressed = null;
  choose([]);
});

addEventListener("click", ({ target }) => {
  const column = target.closest("a[href]") ? null : target.closest("[data-from], [data-link]");
  if (column?.dataset.from) narrow([column]);
  else if (column) {
    const workspace = new URLSearchParams(location.search).get("workspace");
    location.assign(column.dataset.link + (workspace ? `&${new URLSearchParams({ workspace })}` : ""));
  }
});

addEventListener("dragstart", (event) => event.target.closest?.(".chart") && event.preventDefault());
