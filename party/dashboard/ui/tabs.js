// Panels of which one shows at a time.

import { fill, h } from "./dom.js";

/** Each panel is a label, and a function that gives its content when it is opened. */
export function tabs(panels) {
  const body = h("div.stack", { role: "tabpanel" });
  const open = (chosen) => {
    buttons.forEach((button, at) => (button.ariaSelected = String(at === chosen)));
    body.ariaLabel = panels[chosen][0];
    fill(body, panels[chosen][1]());
  };
  const buttons = panels.map(([label], at) =>
    h("button", { type: "button", role: "tab", onclick: () => open(at) }, label),
  );
  open(0);
  return [h("div.tabs", { role: "tablist" }, buttons), body];
}
