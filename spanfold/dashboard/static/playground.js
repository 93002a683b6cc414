// Adding and removing the Playground's messages.
const messages = document.querySelector(".playground #messages");
const blank = () => document.querySelector("template").content.firstElementChild.cloneNode(true);

messages?.closest("form").addEventListener("click", ({ target, currentTarget: form }) => {
  if (target.matches("[data-add]")) messages.appendChild(blank()).querySelector("textarea").focus();
  else if (target.matches("[data-remove]")) target.closest(".message").remove();
  else return;
  form.dispatchEvent(new Event("input", { bubbles: true }));
});

// A draft's values go into the fields in their order, so the messages must first be those of the draft.
messages?.closest("form").addEventListener("restoring", ({ detail }) => {
  const recorded = new Map([...messages.children].map((each) => [each.querySelector("[name=place]").value, each]));
  messages.replaceChildren(...(detail.get("place") ?? []).map(([, place]) => (place && recorded.get(place)) || blank()));
});
