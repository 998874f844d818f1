// The detail view of a thing, subject or value: aliases, reference images, neighbours and facts.

import { openAddFactDialog } from "../facts/form.js";
import { renderFactTable } from "../facts/table.js";
import { emitEvent, sendRequest, serverInfo } from "../shared/api.js";
import {
  h,
  makeRestartable,
  renderButton,
  renderEmptyState,
  renderError,
  renderLoading,
  setChildren,
  setChildrenKeepingFocus,
} from "../shared/dom.js";
import { saveEdit, showErrorToast } from "../shared/edits.js";
import { Dialog, renderField, renderTextInput } from "../shared/forms.js";
import { renderIcon, renderIconButton } from "../shared/icons.js";
import { createPaginatedList } from "../shared/paginated-list.js";
import { renderReferenceImage, renderThingName } from "../shared/things.js";
import { registerFileHandler } from "../shared/uploads.js";
import { fetchNeighbors, renderGraphCard } from "./graph.js";
import { openMergeDialog, openRenameDialog } from "./identity.js";
import { openAddImagesDialog } from "./reference-images.js";

const renderEditButton = (iconName, label, onclick) =>
  renderButton([renderIcon(iconName), label], onclick, { class: "small edit-only" });

function openAddAliasDialog({ id, names }) {
  const nameInput = renderTextInput();
  const addAlias = ({ isConfirmed }) =>
    saveEdit(`Added the name “${nameInput.value}”.`, [
      "POST",
      "/thing/names",
      { json: { id, name: nameInput.value, allow_shared: isConfirmed } },
    ]);
  new Dialog().showForm(
    `Another name for ${names[0]}`,
    { submitLabel: "Add", confirmLabel: "Share the name", action: addAlias },
    renderField("Name", nameInput),
  );
}

async function deleteThing({ id, names }) {
  await saveEdit(`Deleted “${names[0]}”, with its facts.`, ["DELETE", "/thing", { query: { id } }]);
  location.hash = "#things";
}

function renderAliases({ id, names }) {
  const renderChip = (name) => {
    const removeAlias = () =>
      saveEdit(`Removed the name “${name}”.`, [
        "DELETE",
        "/thing/names",
        { query: { id, name } },
      ]).catch(showErrorToast);
    return h(
      "span",
      { class: "chip" },
      name,
      renderIconButton("close", `Remove the name ${name}`, removeAlias, "edit-only"),
    );
  };
  const label = h("span", { class: "muted" }, "Also called");
  return names.length > 1 && h("p", { class: "row" }, label, names.slice(1).map(renderChip));
}

function renderGallery({ id, names, photos: digests }) {
  const renderItem = (digest, index) => {
    const removeImage = () =>
      saveEdit("Removed a photo.", ["DELETE", "/thing/photos", { query: { id, digest } }]).catch(
        showErrorToast,
      );
    const image = renderReferenceImage(names[0], digest, `Photo ${index + 1} of ${names[0]}`);
    return h(
      "li",
      {},
      image,
      renderIconButton("delete", `Remove photo ${index + 1}`, removeImage, "edit-only"),
    );
  };
  return digests.length > 0 && h("ul", { class: "image-grid large" }, digests.map(renderItem));
}

export function createThingDetailView(nameOrId) {
  const heading = h("h1", { tabindex: -1 }, nameOrId);
  const toolbar = h("div", { class: "row" });
  const body = h("div", { class: "stack" }, renderLoading("Loading…"));
  const renderEmpty = () => renderEmptyState("No facts", "Nothing in the base is about this.");
  const factList = createPaginatedList({
    path: "/facts",
    getQuery: () => ({ about: nameOrId }),
    renderItems: renderFactTable,
    renderEmpty,
  });
  let thing;

  const loadThing = makeRestartable(async (signal) => {
    try {
      const neighbors = await fetchNeighbors(nameOrId, 0, signal);
      const { id, name } = neighbors.centre;
      thing = id
        ? await sendRequest("GET", "/thing", { query: { id }, signal })
        : { id: name, names: [name], photos: [] };
      setChildren(heading, renderThingName(name, id));
      const ownFacts = neighbors.items.filter(({ direction }) => direction === "out");
      const isEditable = thing.editable ?? ownFacts.some(({ fact }) => fact.editable);
      setChildrenKeepingFocus(
        toolbar,
        (id || ownFacts.length > 0) &&
          renderButton(
            [renderIcon("ask"), "Ask about it"],
            () => emitEvent("ask-about", { name, id }),
            { class: "small" },
          ),
        renderEditButton("add", "Add a fact", () => openAddFactDialog({ subject: name, id })),
        renderEditButton("image", "Add photos", () => openAddImagesDialog(thing)),
        renderEditButton("add", "Add a name", () => openAddAliasDialog(thing)),
        isEditable && renderEditButton("edit", "Rename", () => openRenameDialog(thing)),
        isEditable && renderEditButton("merge", "Merge", () => openMergeDialog(thing)),
        thing.editable &&
          renderEditButton("delete", "Delete", () => deleteThing(thing).catch(showErrorToast)),
      );
      setChildrenKeepingFocus(
        body,
        renderAliases(thing),
        renderGallery(thing),
        neighbors.items.length > 0 && renderGraphCard(nameOrId, neighbors),
      );
    } catch (error) {
      if (!signal.aborted) setChildren(body, renderError(error, refreshView));
    }
  });

  function refreshView() {
    loadThing();
    factList.refresh();
  }

  const header = h("header", { class: "view-header" }, heading, toolbar);
  const element = h("section", { class: "stack" }, header, body, factList.element);
  registerFileHandler(
    element,
    (files) => serverInfo.can_edit && thing && openAddImagesDialog(thing, files),
  );
  return { title: nameOrId, element, refresh: refreshView };
}
