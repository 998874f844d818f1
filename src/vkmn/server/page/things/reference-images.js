// The dialog that adds reference images to a new or existing thing.

import { sendRequest } from "../shared/api.js";
import { formatCount, h, setChildrenKeepingFocus } from "../shared/dom.js";
import { saveEdit } from "../shared/edits.js";
import { Dialog, renderField, renderTextInput } from "../shared/forms.js";
import { renderIcon, renderIconButton } from "../shared/icons.js";
import { buildAddImagesRequest, getThingUrl, renderThumbnail } from "../shared/things.js";
import {
  IMAGE_FILE_TYPES,
  registerFileHandler,
  renderCameraButton,
  renderFileButton,
} from "../shared/uploads.js";

/** If `thing` is null, the dialog also prompts for a name or id. */
export function openAddImagesDialog(thing, files = []) {
  const dialog = new Dialog();
  const nameInput = renderTextInput("", { placeholder: "such as Blue vase" });
  const matchModeSelect = h(
    "select",
    {},
    h("option", { value: "" }, thing ? "Leave as it is" : "Decide from the photos"),
    h("option", { value: "object" }, "One object, such as Tom"),
    h("option", { value: "kind" }, "Any of a kind, such as cat"),
  );
  const imageList = h("ul", { class: "image-grid hide-empty" });
  const itemsByFile = new Map();
  // Previews are requested sequentially, so that they do not exhaust the server's concurrency.
  let previewQueue = Promise.resolve();

  function addFiles(files) {
    for (const image of files) {
      const previewPromise = previewQueue.then(() =>
        sendRequest("POST", "/preview", { form: { image } }),
      );
      const removeButton = renderIconButton("close", `Leave out ${image.name}`, () => {
        itemsByFile.delete(image);
        setChildrenKeepingFocus(imageList, [...itemsByFile.values()]);
      });
      const item = h(
        "li",
        {},
        renderThumbnail(image.name, previewPromise, image.name),
        removeButton,
      );
      previewQueue = previewPromise.catch((error) => {
        item.classList.add("unreadable");
        item.append(h("p", { role: "alert" }, `${image.name}: ${error.message}`));
      });
      itemsByFile.set(image, item);
    }
    setChildrenKeepingFocus(imageList, [...itemsByFile.values()]);
  }

  function saveImages({ isConfirmed }) {
    if (!itemsByFile.size) throw new Error("There is no photo to learn from. Choose at least one.");
    const message =
      `Taught “${thing?.names[0] ?? nameInput.value}” ` +
      `from ${formatCount(itemsByFile.size, "photo")}.`;
    return saveEdit(
      message,
      buildAddImagesRequest(
        thing?.id ?? nameInput.value,
        [...itemsByFile.keys()],
        matchModeSelect.value,
        !thing && !isConfirmed,
      ),
    );
  }

  const onSuccess = (response) => thing || (location.hash = getThingUrl(response.thing.id));
  const fileButton = renderFileButton([renderIcon("image"), "Choose photos"], addFiles, {
    accept: IMAGE_FILE_TYPES,
    multiple: true,
  });
  dialog.showForm(
    thing ? `Add photos of ${thing.names[0]}` : "Teach a thing",
    { submitLabel: "Teach", confirmLabel: "It is the same thing", action: saveImages, onSuccess },
    !thing && renderField("Name or id", nameInput),
    h(
      "div",
      { class: "dropzone" },
      h("p", { class: "muted" }, "A few photos from different sides work best."),
      h("div", { class: "row" }, fileButton, renderCameraButton(addFiles)),
    ),
    imageList,
    renderField("Recognise as", matchModeSelect),
  );
  registerFileHandler(dialog.element, addFiles);
  addFiles(files);
}
