// The preview of one staged table or sheet: its options, columns, images and first facts.

import { renderFactTable } from "../facts/table.js";
import { sendRequest } from "../shared/api.js";
import {
  announceText,
  formatCount,
  h,
  makeRestartable,
  renderError,
  renderLoading,
  renderWarning,
  setChildren,
} from "../shared/dom.js";
import { renderField } from "../shared/forms.js";
import { createColumnEditor } from "./column-editor.js";

const MAX_PREVIEW_FACTS = 8;
const MAX_LISTED_IMAGES = 200;
const TYPING_DEBOUNCE_MS = 400;
const BINARY_FILE_PATTERN = /\.(xls[xm]?|ods)$/i;
const LAYOUT_LABELS = { rows: "A thing on each row", triples: "A fact on each row" };
const ENCODING_LABELS = {
  "utf-8": "Unicode (UTF-8)",
  "utf-16": "Unicode (UTF-16)",
  cp1252: "Western European (Windows)",
  "mac-roman": "Western European (Mac)",
  cp850: "Western European (DOS)",
  cp1250: "Central European",
  cp1257: "Baltic",
  cp1251: "Cyrillic (Windows)",
  "koi8-r": "Cyrillic (KOI8-R)",
  cp1253: "Greek",
  cp1254: "Turkish",
  cp1255: "Hebrew",
  cp1256: "Arabic",
  cp874: "Thai",
  cp1258: "Vietnamese",
  cp932: "Japanese (Shift JIS)",
  "euc-jp": "Japanese (EUC)",
  cp949: "Korean",
  gb18030: "Simplified Chinese",
  cp950: "Traditional Chinese",
};

const renderSelect = (labels, onchange) =>
  h(
    "select",
    { onchange },
    h("option", { value: "" }, "Automatic"),
    Object.entries(labels).map(([value, label]) => h("option", { value }, label)),
  );

function renderImageNames(names, summary, attributes) {
  const omittedCount = names.length - MAX_LISTED_IMAGES;
  return (
    names.length > 0 &&
    h(
      "details",
      attributes,
      h("summary", {}, `${formatCount(names.length, "photo")} ${summary}`),
      h(
        "ul",
        { class: "filenames", tabindex: 0, "aria-label": `Photos ${summary}` },
        names.slice(0, MAX_LISTED_IMAGES).map((name) => h("li", {}, name)),
        omittedCount > 0 && h("li", {}, `and ${omittedCount.toLocaleString("en")} more`),
      ),
    )
  );
}

function renderResult({ count, facts, description, warnings, photos_found, photos_missing }) {
  const previewFacts = facts.slice(0, MAX_PREVIEW_FACTS);
  const isTruncated = count > previewFacts.length;
  return [
    h("p", { class: "muted import-description" }, description),
    renderImageNames(photos_found, "found", { class: "images-found" }),
    renderImageNames(photos_missing, "not found or unreadable", { class: "warning", open: true }),
    warnings.map(renderWarning),
    count > 0 && [
      h("h3", {}, isTruncated ? `The first ${previewFacts.length} facts` : "The facts"),
      renderFactTable(previewFacts, { isStored: false }),
    ],
  ];
}

/** A stored value, such as an encoding, may have no option yet. */
function selectValue(select, value) {
  if (![...select.options].some((option) => option.value === value)) {
    select.append(h("option", { value }, value));
  }
  select.value = value;
}

/** `enqueueRequest` runs a function after earlier ones settle. `sources` can be replaced. */
export function createTablePreview({ uploadId, path, sheet = "", sources, ...callbacks }) {
  const { enqueueRequest, onUpdate } = callbacks;
  const editorContainer = h("div", { class: "hide-empty" });
  const resultContainer = h("div", { class: "stack async-content" }, renderLoading("Reading…"));
  const encodingSelect = renderSelect(ENCODING_LABELS, () => {
    discardForm(); // Another encoding can change the headings.
    givenOptions.encoding = encodingSelect.value;
    reloadPreview();
  });
  const layoutSelect = renderSelect(LAYOUT_LABELS, () => {
    isEdited = true;
    reloadPreview();
  });
  // The prefix stops an all-digit id from being reordered as an integer key.
  const sourceLabels = Object.fromEntries(sources.map(({ id, name }) => [`_${id}`, name]));
  const sourceSelect = renderSelect({ _none: "Nothing: keep it separate", ...sourceLabels }, () => {
    discardForm();
    reloadPreview();
  });
  const hasEncoding = !BINARY_FILE_PATTERN.test(path);
  const optionPanel = h(
    "details",
    { class: "import-options" },
    h("summary", {}, "More options"),
    h(
      "div",
      { class: "row" },
      sources.length > 0 && renderField("Replaces", sourceSelect),
      hasEncoding && renderField("Encoding", encodingSelect),
      renderField("Layout", layoutSelect),
    ),
  );
  let columnEditor, debounceTimer, previewedOptions, pendingLoad;
  let givenOptions = {}; // Sent instead of the form, until the user edits that.
  let isEdited = false;
  let formSourceId; // The source whose stored options filled the form.
  let privateRelations = []; // In a table of triples, these are cells rather than headings.

  function getOptions() {
    const options = { path, sheet, replaces: sourceSelect.value.slice(1), ...givenOptions };
    if (!isEdited) return options;
    const fields = columnEditor?.getMappingFields() ?? { private: [] };
    return {
      ...options,
      ...fields,
      private: [...fields.private, ...privateRelations],
      encoding: encodingSelect.value,
      layout: layoutSelect.value,
      // Only a form that showed the stored options may remove any.
      reset_options: Boolean(formSourceId || givenOptions.reset_options),
    };
  }

  function discardForm() {
    [columnEditor, formSourceId, givenOptions, isEdited] = [undefined, undefined, {}, false];
    setChildren(editorContainer);
  }

  function fillForm(result) {
    formSourceId = result.replaces?.id;
    selectValue(encodingSelect, result.encoding);
    selectValue(layoutSelect, result.layout);
    privateRelations = result.columns.some(({ role }) => role === "relation") ? result.private : [];
    columnEditor = createColumnEditor(result.columns, () => {
      isEdited = true;
      clearTimeout(debounceTimer);
      debounceTimer = setTimeout(table.updatePreview, TYPING_DEBOUNCE_MS);
    });
    setChildren(editorContainer, columnEditor.element);
  }

  function renderProblem({ problem, problem_code }) {
    const ignoreStoredOptions = () => {
      givenOptions.reset_options = true;
      reloadPreview();
    };
    const onRetry = problem_code === "stored_options" && ignoreStoredOptions;
    return renderError(new Error(problem), onRetry, "Ignore the stored options");
  }

  function showResult(result) {
    // An edit can reveal the source. Its stored options were then added to those of the form.
    const isUpToDate = previewedOptions === JSON.stringify(getOptions());
    const hasNewSource = result.replaces && !formSourceId && isUpToDate;
    if ((!columnEditor || hasNewSource) && result.columns.length) {
      fillForm(result);
      previewedOptions = JSON.stringify(getOptions());
    }
    const inferredSource =
      !sourceSelect.value && result.changes && (result.replaces?.name ?? "nothing");
    sourceSelect.options[0].textContent = inferredSource ? `Auto: ${inferredSource}` : "Automatic";
    columnEditor?.showDetectedRoles(result.columns);
    const messages = [result.problem, ...result.warnings].join(" ");
    if (result.problem_code === "ambiguous_source" || /\b(encoding|layout)\b/i.test(messages)) {
      optionPanel.open = true;
    }
    setChildren(resultContainer, result.problem ? renderProblem(result) : renderResult(result));
    announceText(result.problem ?? result.description);
  }

  const loadPreview = makeRestartable(async (signal) => {
    resultContainer.ariaBusy = "true";
    const request = { query: { id: uploadId }, json: getOptions(), signal };
    previewedOptions = JSON.stringify(request.json);
    try {
      table.result = await enqueueRequest(() => sendRequest("POST", "/upload/preview", request));
      showResult(table.result);
    } catch (error) {
      if (signal.aborted) return pendingLoad; // The promise of the call that superseded this one.
      table.result = { problem: error.message, sheets: [] };
      setChildren(resultContainer, renderError(error, reloadPreview));
    }
    resultContainer.ariaBusy = null;
    onUpdate();
  });
  const reloadPreview = () => (pendingLoad = loadPreview());

  const table = {
    name: sheet ? `${path}, sheet ${sheet}` : path,
    element: h("div", { class: "stack" }, editorContainer, optionPanel, resultContainer),
    result: undefined, // The most recent response of `/upload/preview`.
    getOptions,
    reloadPreview,
    /** Resolves when `result` reflects the current options. */
    updatePreview: () =>
      previewedOptions === JSON.stringify(getOptions()) ? pendingLoad : reloadPreview(),
  };
  return table;
}
