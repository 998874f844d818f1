// The Files view: imports, the list of sources, and exports.

import { sendRequest, serverInfo } from "../shared/api.js";
import {
  $,
  formatCount,
  h,
  renderError,
  renderLoading,
  renderViewHeader,
  renderWarning,
  setChildren,
  setChildrenKeepingFocus,
} from "../shared/dom.js";
import { reportChange, showErrorToast } from "../shared/edits.js";
import { Dialog } from "../shared/forms.js";
import { renderIcon, renderIconButton } from "../shared/icons.js";
import { getRelativePath, registerFileHandler, renderFileButton } from "../shared/uploads.js";
import { formatChanges, renderConflicts } from "./changes.js";
import { createExportControls, FACT_FORMATS, TABLE_FORMATS } from "./export.js";
import { createImportPanel } from "./import-panel.js";
import { classifyFiles } from "./staging.js";

// The server keeps at most 200,000 database rows for undo, and a fact can need several.
const MAX_UNDOABLE_FACTS = 30_000;

async function openRemoveSourceDialog({ id, name }) {
  async function removeSource() {
    const changes = await sendRequest("DELETE", `/sources/${id}`);
    const message = `Removing ${name} ${formatChanges(changes, true) || "changed no fact"}.`;
    reportChange([message, ...changes.warnings].join(" "), changes.undo);
  }

  const changes = await sendRequest("DELETE", `/sources/${id}`, { query: { dry_run: true } });
  const undoText =
    changes.removed > MAX_UNDOABLE_FACTS ? "It may be too large to undo." : "You can undo it.";
  const effect = formatChanges(changes) || "changes no fact";
  new Dialog().showForm(
    `Remove ${name}?`,
    { submitLabel: "Remove", submitClass: "danger", action: removeSource },
    h("p", {}, `This ${effect}. ${undoText} The file is left alone.`),
  );
}

function renderSource(source) {
  const origin = source.uploaded ? "uploaded" : source.editable ? "in the base" : "only read";
  const caption = h(
    "small",
    { class: "muted" },
    `${formatCount(source.facts, "fact")} · ${origin}`,
  );
  const removeButton = renderIconButton(
    "delete",
    `Remove ${source.name}`,
    () => openRemoveSourceDialog(source).catch(showErrorToast),
    "edit-only",
  );
  return h(
    "li",
    {},
    renderIcon("files"),
    h("div", {}, h("p", {}, source.name), caption),
    source.editable && removeButton,
  );
}

export function createFilesView() {
  const sourceContainer = h("div", {}, renderLoading("Loading…"));
  const warningContainer = h("div", { class: "stack hide-empty", role: "status" });
  const body = h("div");
  let importPanel, openFiles;

  async function loadSources() {
    try {
      const sources = await sendRequest("GET", "/sources");
      const emptyMessage = h("p", { class: "muted" }, "No facts have come from a file yet.");
      setChildrenKeepingFocus(
        sourceContainer,
        sources.length ? h("ul", { class: "sources" }, sources.map(renderSource)) : emptyMessage,
      );
    } catch (error) {
      setChildren(sourceContainer, renderError(error, loadSources));
    }
  }

  function openPreview(selectedFiles) {
    if (!serverInfo.can_edit) return;
    const files = classifyFiles(selectedFiles);
    if (!files.tables.length && openFiles && files.images.length) {
      // Images that are dropped on an open preview belong to its tables.
      const images = [...openFiles.images, ...files.images];
      files.images = [...new Map(images.map((file) => [getRelativePath(file), file])).values()];
      files.tables = openFiles.tables;
    }
    if (!files.tables.length) {
      const message = "There is no spreadsheet among those files. Choose it with its photos.";
      return showErrorToast(new Error(message));
    }
    importPanel?.dispose();
    const panel = createImportPanel(files, (changes) => {
      if (panel === importPanel) closePreview(changes);
    });
    [importPanel, openFiles] = [panel, files];
    $("h2", setChildren(body, panel.element)).focus();
  }

  function closePreview(changes) {
    importPanel.dispose();
    importPanel = openFiles = undefined;
    const report = changes && [changes.warnings.map(renderWarning), renderConflicts(changes)];
    setChildren(warningContainer, report);
    setChildren(body, overview);
    $("h1", element).focus();
  }

  const { renderButtons, privateField } = createExportControls();
  const overview = h(
    "div",
    { class: "stack" },
    warningContainer,
    h(
      "div",
      { class: "dropzone large edit-only" },
      renderIcon("files"),
      h("h2", {}, "Add spreadsheets and their photos"),
      h(
        "p",
        { class: "muted" },
        "Files, a whole folder, or a ZIP. You see how they were read before anything is saved.",
      ),
      h(
        "div",
        { class: "row" },
        renderFileButton("Choose files", openPreview, { className: "primary", multiple: true }),
        renderFileButton("Choose a folder", openPreview, { webkitdirectory: true }),
      ),
      h("small", { class: "muted" }, "Excel, CSV, TSV, JSON, JSON Lines or Turtle"),
    ),
    h(
      "div",
      { class: "card-grid" },
      h("section", { class: "card stack" }, h("h2", {}, "Sources"), sourceContainer),
      h(
        "section",
        { class: "card stack owner-only" },
        h("h2", {}, "Export"),
        h("p", { class: "muted" }, "The whole base, without the files that are only read."),
        h("h3", {}, "A row for each thing"),
        h("div", { class: "row" }, renderButtons(TABLE_FORMATS)),
        h("h3", {}, "A row for each fact"),
        h("div", { class: "row" }, renderButtons(FACT_FORMATS)),
        privateField,
      ),
    ),
  );
  const header = renderViewHeader("Files", "Bring facts in, and take them away.");
  const element = h("section", { class: "stack" }, header, setChildren(body, overview));
  registerFileHandler(element, openPreview);
  return { title: "Files", element, refresh: loadSources };
}
