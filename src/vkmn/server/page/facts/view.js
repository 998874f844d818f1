// The Facts view: a searchable, editable table of facts.

import { serverInfo } from "../shared/api.js";
import { h, renderButton, renderEmptyState, renderViewHeader } from "../shared/dom.js";
import { renderIcon } from "../shared/icons.js";
import { createSearchableList } from "../shared/paginated-list.js";
import { openAddFactDialog } from "./form.js";
import { renderFactTable } from "./table.js";

function renderEmpty(searchText) {
  if (searchText) {
    return renderEmptyState(
      `No fact contains “${searchText}”`,
      "Try fewer words, or part of a word.",
    );
  }
  const hint = ["Add one, or ", h("a", { href: "#files" }, "upload a spreadsheet"), "."];
  return renderEmptyState(
    "No facts yet",
    serverInfo.can_edit ? hint : "This server was given none.",
  );
}

export function createFactsView() {
  const list = createSearchableList("Search the facts", {
    path: "/facts",
    renderItems: renderFactTable,
    renderEmpty,
  });
  const addButton = renderButton([renderIcon("add"), "Add a fact"], () => openAddFactDialog(), {
    class: "primary edit-only",
  });
  const header = renderViewHeader(
    "Facts",
    "What answers rest on. An edit counts at once.",
    addButton,
  );
  const element = h("section", { class: "stack" }, header, list.searchBox, list.element);
  return { title: "Facts", element, refresh: list.refresh };
}
