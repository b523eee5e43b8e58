// The form that takes a token.

import { field, form, outlet } from "../app/controls.js";
import { brand } from "../app/shell.js";
import { fill, h } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { notice } from "../ui/parts.js";

export function signInPage(signIn, reason) {
  const token = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
  });
  const output = fill(outlet(), reason && notice("bad", "You are signed out", sentence(reason)));
  return h(
    "main.sign-in",
    brand(),
    form(
      "form.card.stack",
      output,
      () => signIn(token.value.trim()),
      h("h1", "Sign in"),
      field("Token", token),
      output,
      h("button.primary", { type: "submit" }, "Sign in"),
      h(
        "p.muted",
        ["An admin makes a token with ", h("code", "cofit token add"), ". The first one is in "],
        [h("code", "operator.token"), ", in the party’s home."],
      ),
    ),
  );
}
