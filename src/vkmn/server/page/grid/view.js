// The Table view: one source as a paged, searchable grid.

import { createExportControls, TABLE_FORMATS } from "../files/export.js";
import { sendRequest, serverInfo } from "../shared/api.js";
import {
  h,
  makeRestartable,
  renderButton,
  renderEmptyState,
  renderError,
  renderLoading,
  renderViewHeader,
  setChildren,
} from "../shared/dom.js";
import { createSearchBox } from "../shared/paginated-list.js";
import { createGridTable } from "./table.js";

const PAGE_SIZE = 50;
const MANUAL_SOURCE = { id: "added", name: "Added by hand", editable: true };
const KEYBOARD_HINT = "Arrows move, Enter edits and saves, Esc cancels, Delete clears.";

function renderEmpty(searchText) {
  if (searchText) return renderEmptyState(`No row contains “${searchText}”`, "Try fewer words.");
  const hint = [h("a", { href: "#files" }, "Upload a spreadsheet"), " to edit it here."];
  return renderEmptyState("No rows yet", serverInfo.can_edit ? hint : "This source has none.");
}

export function createGridView() {
  const grid = createGridTable(() => loadPage());
  const body = h("div", { class: "async-content" }, renderLoading("Loading…"));
  const { searchBox, getSearchText } = createSearchBox("Search the rows", () => showOffset(0));
  const sourceSelect = h("select", { "aria-label": "Source" });
  sourceSelect.addEventListener("change", () => {
    selectedSourceId = sourceSelect.value;
    showOffset(0);
  });
  const rangeText = h("p", { class: "muted", role: "status" });
  const hintText = h("small", { class: "muted" });
  const renderPageButton = (label, step) =>
    renderButton(label, () => showOffset(offset + step), { class: "small" });
  const previousButton = renderPageButton("Previous", -PAGE_SIZE);
  const nextButton = renderPageButton("Next", PAGE_SIZE);
  const pager = h("div", { class: "row grid-pager", hidden: true });
  setChildren(pager, hintText, rangeText, previousButton, nextButton);
  let offset = 0;
  let selectedSourceId, shownRange, shownSources;

  function showOffset(newOffset) {
    offset = Math.max(0, newOffset);
    loadPage();
  }

  /** Returns the selected source, or the first if that has been removed. */
  async function loadSources(signal) {
    const sources = [...(await sendRequest("GET", "/sources", { signal })), MANUAL_SOURCE];
    const source = sources.find(({ id }) => id === selectedSourceId) ?? sources[0];
    const options = sources.map(({ id, name }) => [id, name]);
    if (shownSources !== (shownSources = JSON.stringify(options))) {
      setChildren(sourceSelect, options.map(([value, name]) => h("option", { value }, name)));
    }
    sourceSelect.value = source.id;
    return source;
  }

  const loadPage = makeRestartable(async (signal) => {
    try {
      const source = await loadSources(signal);
      const query = { source: source.id, q: getSearchText(), offset, limit: PAGE_SIZE };
      const page = await sendRequest("GET", "/grid", { query, signal });
      // An open editor keeps the value that it is based on. The grid reloads when it closes.
      if (grid.isBusy()) return;
      pager.hidden = !page.items.length;
      if (!page.items.length) {
        return offset ? showOffset(0) : setChildren(body, renderEmpty(query.q));
      }
      if (!body.contains(grid.element)) setChildren(body, grid.element);
      const isEditable = source.editable && serverInfo.can_edit;
      grid.showPage(page, isEditable, shownRange !== (shownRange = JSON.stringify(query)));
      const [first, last, total] = [offset + 1, offset + page.items.length, page.total].map(
        (number) => number.toLocaleString("en"),
      );
      rangeText.textContent = `Rows ${first}–${last} of ${total}`;
      hintText.replaceChildren(
        source.editable ? "" : "This file is only read. Upload it to edit it here.",
        isEditable ? h("span", { class: "pointer-only" }, KEYBOARD_HINT) : "",
        isEditable ? h("span", { class: "touch-only" }, "Tap a cell twice to edit it.") : "",
      );
      previousButton.disabled = !offset;
      nextButton.disabled = page.next === null;
      previousButton.hidden = nextButton.hidden = page.total <= PAGE_SIZE;
    } catch (error) {
      if (signal.aborted || grid.isBusy()) return;
      setChildren(body, renderError(error, () => loadPage()));
    }
  });

  const { renderButtons, privateField } = createExportControls();
  const element = h(
    "section",
    { class: "stack" },
    renderViewHeader("Table", "Your edits survive a reload of the file."),
    h("div", { class: "grid-toolbar" }, sourceSelect, searchBox),
    body,
    pager,
    h(
      "div",
      { class: "row owner-only" },
      h("small", { class: "muted" }, "Export the whole base"),
      renderButtons(TABLE_FORMATS),
      privateField,
    ),
  );
  return { title: "Table", element, refresh: loadPage };
}
