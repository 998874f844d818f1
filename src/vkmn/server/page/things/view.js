// The Things view: a searchable grid of thumbnails.

import { serverInfo } from "../shared/api.js";
import { formatCount, h, renderButton, renderEmptyState, renderViewHeader } from "../shared/dom.js";
import { renderIcon } from "../shared/icons.js";
import { createSearchableList } from "../shared/paginated-list.js";
import { getThingUrl, renderTileContent } from "../shared/things.js";
import { registerFileHandler } from "../shared/uploads.js";
import { openAddImagesDialog } from "./reference-images.js";

function renderThingTile({ id, names, photos: digests }) {
  const caption = digests.length ? formatCount(digests.length, "photo") : "No photos yet";
  const content = renderTileContent({ name: names[0], id, photos: digests }, caption);
  return h("li", {}, h("a", { class: "tile", href: getThingUrl(id) }, content));
}

const renderItems = (things) => h("ul", { class: "tiles" }, things.map(renderThingTile));

const renderEmpty = (searchText) =>
  searchText
    ? renderEmptyState(
        `No thing is called “${searchText}”`,
        "Try fewer words, or part of a word.",
      )
    : renderEmptyState(
        "No things yet",
        "A thing that is taught from a few photos is recognised in others.",
      );

export function createThingsView() {
  const list = createSearchableList("Search the things", {
    path: "/things",
    query: { subjects: true },
    renderItems,
    renderEmpty,
  });
  const addButton = renderButton(
    [renderIcon("add"), "Teach a thing"],
    () => openAddImagesDialog(),
    { class: "primary edit-only" },
  );
  const header = renderViewHeader("Things", "Photos tell one look-alike from the next.", addButton);
  const element = h("section", { class: "stack" }, header, list.searchBox, list.element);
  registerFileHandler(element, (files) => serverInfo.can_edit && openAddImagesDialog(null, files));
  return { title: "Things", element, refresh: list.refresh };
}
