// The keys of the Review page.
const form = document.querySelector("#review");
const field = (name) => form.elements[name];
const choose = (name, value) => () => (field(name).value = field(name).value === value ? "" : value);
const actions = {
  g: choose("label", "thumbs_up"),
  b: choose("label", "thumbs_down"),
  ...Object.fromEntries([..."12345"].map((digit) => [digit, choose("rating", digit)])),
  f: () => field("flagged_for_review").click(),
  d: () => field("add_to_dataset").click(),
  n: () => field("notes").focus(),
  c: () => field("corrected_output").focus(),
  s: () => form.querySelector("[rel=next]").click(),
  Enter: () => form.requestSubmit(),
};

if (form) {
  addEventListener("keydown", (event) => {
    const isTaken = event.target.matches(event.key === "Enter" ? "a, button, summary, textarea" : "select, textarea");
    if (event.key === "Escape") event.target.blur();
    if (isTaken || event.repeat || event.altKey || event.ctrlKey || event.metaKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}
