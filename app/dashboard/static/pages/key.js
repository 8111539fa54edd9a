import { key } from "../api.js";
import { h } from "../dom.js";
import { failure, field, reload } from "../widgets.js";

export function keyPage(refusal) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*", // what a header can carry
  });
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(input.value.trim());
    reload();
  };
  const reason = refusal.status === 401 ? "The service does not know this key." : refusal.message;
  return h(
    "form.card.stack.narrow",
    { onsubmit },
    h("h1", "This service needs a key"),
    field("API key", input, "It is kept until you close this tab."),
    key.get() && failure(reason),
    h("button.primary", "Continue"),
  );
}
