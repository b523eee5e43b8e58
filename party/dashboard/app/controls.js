// Buttons and forms that call the API, and show why it refused.

import { fill, h } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { notice, withCode } from "../ui/parts.js";

export function failure(title, error) {
  const problems = error.problem?.problems;
  if (!problems) return notice("bad", title, sentence(error.message));
  const item = ({ party, message }) => h("li", h("b", party), ": ", withCode(message));
  return notice("bad", title, h("ul", problems.map(item)));
}

/** An element in which actions show their outcome. */
export const outlet = () => h("div.stack");

/** Runs `work` with `control` disabled. What it returns, or its failure, goes in `output`. */
export async function perform(control, output, work) {
  control.disabled = true;
  fill(output);
  try {
    fill(output, await work());
  } catch (error) {
    if (error.name !== "AbortError") fill(output, failure("That did not work", error));
  } finally {
    control.disabled = false;
  }
}

/** A button for `work`. The `style` is `primary`, `danger` or `small`. */
export function action(label, output, work, style) {
  // The second click of a double click could land on a button that has just moved there.
  const onclick = (event) => event.detail < 2 && perform(button, output, work);
  const button = h("button", { type: "button", class: style, onclick }, label);
  return button;
}

export const field = (label, control) => h("label.field", h("span", label), control);

/** A form that is never posted by the browser. Its button runs `work`. */
export function form(selector, output, work, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    perform(event.currentTarget.querySelector("[type=submit]"), output, work);
  };
  return h(selector, { onsubmit }, content);
}

/** Asks for a reason in a dialog, and passes it to `work`. */
export function askReason({ title, verb, work }) {
  const [output, reason] = [outlet(), h("input", { maxlength: 500 })];
  const confirm = async () => {
    await work(reason.value);
    dialog.close();
  };
  const dialog = h(
    "dialog.card",
    { "aria-label": title, onclose: () => dialog.remove() },
    form(
      "form.stack",
      output,
      confirm,
      h("h2", title),
      field("Reason, which the other parties see", reason),
      output,
      h(
        "div.actions",
        h("button.danger", { type: "submit" }, verb),
        h("button", { type: "button", onclick: () => dialog.close() }, "Back"),
      ),
    ),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
}
