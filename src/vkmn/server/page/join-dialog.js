// The dialog with the QR code that lets a phone on the same network ask questions.

import { sendRequest } from "./shared/api.js";
import { h, renderButton, setChildren } from "./shared/dom.js";
import { Dialog, renderField } from "./shared/forms.js";

const TITLE = "Ask from a phone";
const LOOPBACK_TEXTS = [
  "Other devices cannot reach this server: it listens only on this computer, or is offline.",
  "Connect to a network, and start the server again with its host set to 0.0.0.0, as the " +
    "serving guide shows. A QR code then appears here.",
];
const NOTES = [
  "Anyone with this code can ask, and read your facts and photos, but not edit or export. " +
    "It stops working when the server restarts, unless you set the ask token yourself.",
  "To keep it on the phone, choose “Add to Home Screen” in the browser. This connection is " +
    "plain HTTP: it is not encrypted, and Android may add only a shortcut. Nothing works offline.",
];

export async function openJoinDialog() {
  const links = await sendRequest("GET", "/join");
  const dialog = new Dialog();
  const actions = h("div", { class: "actions" }, renderButton("Done", dialog.close));
  if (!links.length) {
    const paragraphs = LOOPBACK_TEXTS.map((text) => h("p", {}, text));
    return dialog.showContent(TITLE, paragraphs, actions);
  }

  const figure = h("figure", { class: "qr-code" });
  const showLink = ({ url, qr_code }) =>
    setChildren(figure, h("img", { src: qr_code, alt: "QR code" }), h("figcaption", {}, url));
  const addressSelect = h(
    "select",
    { onchange: () => showLink(links[addressSelect.selectedIndex]) },
    links.map(({ address }) => h("option", {}, address)),
  );
  showLink(links[0]);
  dialog.showContent(
    TITLE,
    h("p", {}, "Scan this with a phone on the same network."),
    figure,
    links.length > 1 && renderField("If it does not open, try another address", addressSelect),
    NOTES.map((text) => h("p", { class: "muted" }, text)),
    actions,
  );
  dialog.element.scrollTop = 0; // Focusing the last button scrolls the code out of view.
}
