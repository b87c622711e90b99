// Asks for a token. The URL stays as it is, so a link from a notice opens its incident afterwards.

import { h } from "../dom.js";
import { checkbox, field, form, input } from "../parts/controls.js";
import { heading } from "../parts/frame.js";
import { checkRoles, may } from "../session.js";
import { forgetToken, keepToken, token } from "../token.js";

const HEADER_TEXT = /^[!-~]+$/;
const REFUSED = "The service does not accept this token for reading. Use the read or the admin token.";

export function signInPage() {
  const reason = token() ? "Your token is no longer accepted." : "This service needs a token.";
  forgetToken();
  const secret = { type: "password", required: true, autofocus: true, autocomplete: "current-password" };
  return h(
    "div.panel.sign-in",
    form(
      signIn,
      heading("Sign in"),
      h("p.note", `${reason} A read token lets you look, and an admin token lets you act too.`),
      field("Token", input("token", null, secret)),
      checkbox("Stay signed in on this browser", { name: "lasting" }),
      h("button.primary", "Sign in"),
    ),
  );
}

async function signIn(values) {
  const given = values.token.trim();
  if (!HEADER_TEXT.test(given))
    throw new Error("A token has no spaces, and only ASCII letters, digits and signs.");
  keepToken(given, values.lasting);
  try {
    await checkRoles();
  } finally {
    if (!may("read")) forgetToken();
  }
  if (!may("read")) throw new Error(REFUSED);
}
