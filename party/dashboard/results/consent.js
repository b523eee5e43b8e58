// The consent text, word for word as the server gives it, with its lines laid out.

import { h } from "../ui/dom.js";

function kind(line) {
  if (line.startsWith("  ")) return "item";
  if (line.startsWith("Caution:")) return "caution";
  if (line.startsWith("To approve exactly this:")) return "command";
  return line.endsWith(":") && "lead";
}

export const consentText = ({ text }) =>
  h(
    "div.consent",
    text.split("\n").map((line) => h("p", { class: kind(line) }, line.trim())),
  );
