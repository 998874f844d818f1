// An upload from start to finish: progress, a preview of each table, and the form that imports.

import { sendRequest } from "../shared/api.js";
import {
  formatCount,
  h,
  makeRestartable,
  renderButton,
  renderError,
  renderWarning,
  setChildren,
} from "../shared/dom.js";
import { reportChange } from "../shared/edits.js";
import { renderForm } from "../shared/forms.js";
import { getRelativePath } from "../shared/uploads.js";
import { formatChanges, isMoreDestructive, renderChanges } from "./changes.js";
import { stageFiles } from "./staging.js";
import { createTablePreview } from "./table-preview.js";

const MAX_TABLE_COUNT = 100; // The most that the server imports at once.
const HINT = "Nothing is saved yet. A heading becomes a relation, so prefer “maker” to “mfr”.";

const sumResults = (tables, getValue) =>
  tables.reduce((total, { result }) => total + (result?.count >= 0 ? getValue(result) : 0), 0);

/**
 * `files` is the result of `classifyFiles`. `onClose` receives the import's change summary, or
 * nothing on cancellation. The caller must call `dispose` when it removes `element`.
 */
export function createImportPanel(files, onClose) {
  const controller = new AbortController();
  const dispose = () => controller.abort();
  addEventListener("pagehide", dispose, { signal: controller.signal });
  const onCancel = () => onClose();
  const heading = h("h2", { tabindex: -1 }, "Uploading");
  const body = h("div", { class: "stack" });
  const tableList = h("div", { class: "stack" });
  const summary = h("div", { class: "stack compact hide-empty" });
  const formOptions = { submitLabel: "Add", confirmLabel: "Apply it anyway", action: importTables };
  const form = renderForm({ ...formOptions, onCancel }, summary);
  const checkboxesByTable = new Map();
  const getSelectedTables = () =>
    [...checkboxesByTable.keys()].filter((table) => checkboxesByTable.get(table).checked);
  let uploadId, sources, shownChanges, pendingSummary, refusedDigest;

  // The server serializes an upload's requests, so parallel ones would only exhaust its slots.
  let requestQueue = Promise.resolve();
  function enqueueRequest(send) {
    const response = requestQueue.then(send);
    requestQueue = response.catch(() => {});
    return response;
  }

  const requestImport = (tables, fields, signal) =>
    sendRequest("POST", "/upload/import", {
      query: { id: uploadId },
      json: { tables: tables.map((table) => table.getOptions()), ...fields },
      signal,
    });

  /** Tables can share facts or a source, so the changes of several are not the sum of each. */
  async function countChanges(tables, signal) {
    if (tables.some(({ result }) => result.problem)) return undefined;
    if (tables.length < 2) return tables[0]?.result.changes;
    return enqueueRequest(() => requestImport(tables, { dry_run: true }, signal));
  }

  const loadSummary = makeRestartable(async (signal) => {
    const tables = getSelectedTables();
    let changes, error;
    try {
      changes = await countChanges(tables, signal);
    } catch (requestError) {
      error = requestError;
    }
    if (signal.aborted) return pendingSummary;
    shownChanges = changes;
    const imageCount = sumResults(tables, (result) => result.photos_found.length);
    const missingCount = sumResults(tables, (result) => result.photos_missing.length);
    const counts = [
      changes?.added && formatCount(changes.added, "fact"),
      changes && imageCount && formatCount(imageCount, "photo"),
    ];
    // `data` keeps the text node. Safari drops a click whose node is replaced after mousedown.
    form.querySelector(".primary").firstChild.data = changes?.replaced.length
      ? "Apply the changes"
      : `Add ${counts.filter(Boolean).join(" and ")}`.trim();
    setChildren(
      summary,
      error && renderError(error),
      missingCount > 0 && renderWarning(`${formatCount(missingCount, "photo")} will be missing.`),
      changes && renderChanges(changes),
    );
  });
  const updateSummary = () => (pendingSummary = loadSummary());

  async function importTables({ isConfirmed }) {
    const tables = getSelectedTables();
    if (!tables.length) throw new Error("No table is selected. Select at least one.");
    const acceptedChanges = shownChanges;
    await Promise.all(tables.map((table) => table.updatePreview()));
    await pendingSummary;
    const invalidTable = tables.find(({ result }) => result.problem);
    if (invalidTable) throw new Error(`${invalidTable.name} cannot be added. See why above.`);
    if (shownChanges && isMoreDestructive(shownChanges, acceptedChanges)) {
      throw new Error("The preview has changed. Check it, and choose the button again.");
    }
    const confirm = isConfirmed && shownChanges?.digest === refusedDigest;
    let changes;
    try {
      changes = await requestImport(tables, { confirm, expected_digest: shownChanges?.digest });
    } catch (error) {
      if (error.code === "needs_confirmation") refusedDigest = shownChanges?.digest;
      if (error.code === "stale") await Promise.all(tables.map((table) => table.reloadPreview()));
      throw error;
    }
    const origin = tables.length > 1 ? formatCount(tables.length, "table") : tables[0].name;
    onClose(changes);
    const effect = formatChanges(changes, true) || "changed no fact";
    reportChange(`Importing ${origin} ${effect}.`, changes.undo);
  }

  function showTable(table, isOptional) {
    const checkbox = h("input", { type: "checkbox", checked: !table.isExcluded });
    table.element.hidden = !checkbox.checked;
    checkbox.addEventListener("change", () => {
      table.element.hidden = !checkbox.checked;
      updateSummary();
    });
    checkboxesByTable.set(table, checkbox);
    const label = h("label", { class: "checkbox-field table-title" }, checkbox, table.name);
    const attributes = { class: "stack", "aria-label": table.name };
    tableList.append(h("section", attributes, isOptional && label, table.element));
  }

  /** Returns a preview of the file `path`, or one for each sheet if it has several. */
  async function loadTables(path) {
    const options = { uploadId, path, sources, enqueueRequest, onUpdate: updateSummary };
    const fileTable = createTablePreview(options);
    await fileTable.updatePreview();
    const { sheets } = fileTable.result;
    if (sheets.length < 2) return [fileTable];
    const tables = sheets.map((sheet) => createTablePreview({ ...options, sheet }));
    await Promise.all(tables.map((table) => table.updatePreview()));
    // A sheet that was left out of an earlier import stays out, unless the user selects it.
    const isNew = ({ result }) => !result.replaces && !result.problem;
    const isReload = tables.some(({ result }) => result.replaces);
    for (const table of tables) table.isExcluded = isReload && isNew(table);
    return tables;
  }

  async function uploadAndPreview() {
    const allFiles = [...files.tables, ...files.images];
    const progressBar = h("progress", { value: 0, "aria-label": "Upload progress" });
    const progressText = h("p", { class: "muted" });
    const actions = h("div", { class: "actions" }, renderButton("Cancel", onCancel));
    setChildren(body, progressBar, progressText, actions);
    try {
      if (files.tables.length > MAX_TABLE_COUNT) {
        throw new Error(`An upload is limited to ${MAX_TABLE_COUNT} tables. Send fewer at a time.`);
      }
      uploadId = await stageFiles(allFiles, controller.signal, (fraction, index) => {
        progressBar.value = fraction;
        progressText.textContent =
          `File ${index + 1} of ${allFiles.length}: ${allFiles[index].name}`;
      });
      progressBar.removeAttribute("value");
      sources = (await sendRequest("GET", "/sources")).filter(({ editable }) => editable);
      const tables = [];
      for (const file of files.tables) {
        controller.signal.throwIfAborted();
        progressText.textContent = `Reading ${file.name}…`;
        const path = getRelativePath(file);
        const tablePaths = /\.zip$/i.test(path)
          ? await sendRequest("POST", "/upload/extract", { query: { id: uploadId, path } })
          : [path];
        for (const tablePath of tablePaths) tables.push(...(await loadTables(tablePath)));
      }
      for (const table of tables) showTable(table, tables.length > 1);
      heading.textContent =
        tables.length > 1
          ? `How the ${tables.length} tables were read`
          : `How ${files.tables[0].name} was read`;
      const ignoredText =
        files.ignored.length > 0 &&
        ` Ignored ${formatCount(files.ignored.length, "other file")}, such as ` +
          `${files.ignored[0].name}.`;
      await updateSummary();
      setChildren(body, h("p", { class: "muted" }, HINT, ignoredText), tableList, form);
    } catch (error) {
      dispose();
      heading.textContent = "The upload failed";
      setChildren(body, renderError(error), actions);
    }
  }

  uploadAndPreview();
  return { element: h("section", { class: "stack import-preview" }, heading, body), dispose };
}
