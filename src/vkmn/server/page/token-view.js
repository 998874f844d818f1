// The view that prompts for the access token.

import { hasToken, loadServerInfo, setToken } from "./shared/api.js";
import { h, renderWarning, setChildren } from "./shared/dom.js";
import { renderField, renderForm } from "./shared/forms.js";

const REJECTED_TOKEN_MESSAGE =
  "The token in that link is wrong or out of date. It may have been cut short, or the server " +
  "may have restarted with a new one. Scan the QR code again, or ask the owner for a new link.";

export function createTokenView(onAuthenticated) {
  const notice = h("div", { class: "hide-empty", role: "status" });
  const tokenInput = h("input", { type: "password", required: true, autocomplete: "off" });

  async function submitToken() {
    setChildren(notice);
    // The input may be the full URL. Percent-encode it, since header values must be ASCII.
    setToken(encodeURI(tokenInput.value.trim().split("#token=").pop()));
    try {
      await loadServerInfo();
    } catch (error) {
      throw error.status === 401
        ? new Error("That token is wrong. Copy it again, in full.")
        : error;
    }
    tokenInput.value = "";
    await onAuthenticated();
  }

  const element = h(
    "section",
    { class: "centered-panel card" },
    h("h1", { tabindex: -1 }, "This server needs a token"),
    notice,
    h("p", { class: "muted" }, "Paste the whole link that you were given, or its token."),
    renderForm({ submitLabel: "Continue", action: submitToken }, renderField("Token", tokenInput)),
  );
  const explainRejection = () =>
    setChildren(notice, hasToken() && renderWarning(REJECTED_TOKEN_MESSAGE));
  return { title: "Token", element, explainRejection };
}
