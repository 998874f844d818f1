// Renders facts as a table or as inline triples.

import { h } from "../shared/dom.js";
import { saveEdit, showErrorToast } from "../shared/edits.js";
import { renderIcon, renderIconButton } from "../shared/icons.js";
import { getThingUrl, renderThingName } from "../shared/things.js";
import { formatFact, openEditFactDialog } from "./form.js";

const SOURCE_LABELS = new Map([
  ["added", "added by hand"],
  ["taught", "taught from photos"],
]);
const READ_ONLY_HINT =
  "This is in a file that the server only reads. Upload the file to edit it here.";

export const formatSource = (fact) => SOURCE_LABELS.get(fact.source) ?? fact.source;

/** Marks a fact or column that only the owner can see. */
export const renderPrivateBadge = (item) =>
  item.private && [" ", h("small", { class: "private-badge" }, renderIcon("lock"), "private")];

export const renderTriple = (fact) =>
  h(
    "span",
    { class: "triple" },
    h("span", {}, renderThingName(fact.subject, fact.id)),
    " ",
    h("span", { class: "relation" }, fact.relation),
    " ",
    h("strong", {}, fact.object),
    renderPrivateBadge(fact),
  );

function renderRowActions(fact) {
  if (!fact.editable) {
    return h(
      "span",
      { class: "read-only-icon", role: "img", "aria-label": READ_ONLY_HINT, title: READ_ONLY_HINT },
      renderIcon("lock"),
    );
  }
  const deleteFact = () =>
    saveEdit(`Deleted “${formatFact(fact)}”.`, ["DELETE", "/facts", { json: fact }]).catch(
      showErrorToast,
    );
  return [
    renderIconButton("edit", `Edit ${formatFact(fact)}`, () => openEditFactDialog(fact)),
    renderIconButton("delete", `Delete ${formatFact(fact)}`, deleteFact),
  ];
}

/** If `isStored` is false, as in an import preview, rows have neither links nor actions. */
export function renderFactTable(facts, { isStored = true } = {}) {
  function renderRow(fact) {
    const name = renderThingName(fact.subject, fact.id);
    return h(
      "tr",
      {},
      h("td", {}, isStored ? h("a", { href: getThingUrl(fact.id || fact.subject) }, name) : name),
      h("td", { class: "muted" }, fact.relation, renderPrivateBadge(fact)),
      h("td", { class: "value" }, fact.object),
      h("td", { class: "source" }, formatSource(fact)),
      isStored && h("td", { class: "row-actions edit-only" }, renderRowActions(fact)),
    );
  }

  const headerCells = ["Thing", "Relation", "Value", "Source"].map((text) => h("th", {}, text));
  const actionsHeaderCell = h(
    "th",
    { class: "row-actions edit-only" },
    h("span", { class: "visually-hidden" }, "Actions"),
  );
  return h(
    "table",
    { class: "fact-table card", "aria-label": "Facts" },
    h("thead", {}, h("tr", {}, headerCells, isStored && actionsHeaderCell)),
    h("tbody", {}, facts.map(renderRow)),
  );
}
