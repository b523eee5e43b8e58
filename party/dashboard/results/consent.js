// The consent text, word for word as the server gives it, with its lines laid out.

import { h } from "../ui/dom.js";
import { withCode } from "../ui/parts.js";

function paragraph(line) {
  if (line.startsWith("  ")) return h("p.item", line.trim());
  if (line.startsWith("Caution:")) return h("p.caution", withCode(line));
  if (line.startsWith("It needs approval")) return h("p", withCode(line));
  if (line.startsWith("To approve exactly this:")) return h("p.command", line);
  return h(line.endsWith(":") ? "p.lead" : "p", line);
}

export const consentText = ({ text }) => h("div.consent", text.split("\n").map(paragraph));
