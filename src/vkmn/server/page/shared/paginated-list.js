// A list backed by a paginated endpoint, with an optional search box.

import { sendRequest } from "./api.js";
import {
  announceText,
  formatCount,
  h,
  makeRestartable,
  renderButton,
  renderError,
  renderLoading,
  setChildren,
  setChildrenKeepingFocus,
} from "./dom.js";
import { renderIcon } from "./icons.js";

const PAGE_SIZE = 48;
const MAX_PAGE_SIZE = 500; // The largest `limit` that the server accepts.
const SEARCH_DEBOUNCE_MS = 200;

/** `getQuery()` returns the query parameters. `renderEmpty()` is used when there are no items. */
export function createPaginatedList({ path, getQuery, renderItems, renderEmpty }) {
  const element = h("div", { class: "async-content" }, renderLoading("Loading…"));
  let items = [];

  const loadPage = makeRestartable(async (signal, offset, limit, isSearch) => {
    element.ariaBusy = "true";
    try {
      const page = await sendRequest("GET", path, {
        query: { ...getQuery(), offset, limit },
        signal,
      });
      items = [...items.slice(0, offset), ...page.items];
      const moreButton =
        page.next &&
        renderButton("Show more", () => loadPage(page.next, PAGE_SIZE), { class: "load-more" });
      setChildrenKeepingFocus(
        element,
        items.length ? renderItems(items) : renderEmpty(),
        moreButton,
      );
      if (isSearch) {
        announceText(`${moreButton ? "Over " : ""}${formatCount(items.length, "result")}`);
      }
    } catch (error) {
      if (signal.aborted) return;
      setChildren(
        element,
        renderError(error, () => loadPage(offset, limit)),
      );
    }
    element.ariaBusy = null;
  });

  return {
    element,
    runSearch: () => loadPage(0, PAGE_SIZE, true),
    refresh: () => loadPage(0, Math.min(Math.max(items.length, PAGE_SIZE), MAX_PAGE_SIZE)),
  };
}

/** Calls `onSearch` when the user pauses typing. */
export function createSearchBox(label, onSearch) {
  const input = h("input", { type: "search", "aria-label": label, placeholder: label });
  let debounceTimer;
  input.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(onSearch, SEARCH_DEBOUNCE_MS);
  });
  return {
    searchBox: h("div", { class: "search", role: "search" }, renderIcon("search"), input),
    getSearchText: () => input.value.trim(),
  };
}

/** Adds a `searchBox` to `createPaginatedList`. `renderEmpty` receives the search text. */
export function createSearchableList(label, { renderEmpty, query, ...options }) {
  const { searchBox, getSearchText } = createSearchBox(label, () => list.runSearch());
  const list = createPaginatedList({
    ...options,
    getQuery: () => ({ ...query, q: getSearchText() }),
    renderEmpty: () => renderEmpty(getSearchText()),
  });
  return { ...list, searchBox };
}
