// The export buttons.

import { eventBus, sendRequest, serverInfo } from "../shared/api.js";
import { h, renderButton } from "../shared/dom.js";
import { showErrorToast, showToast } from "../shared/edits.js";
import { renderIcon } from "../shared/icons.js";

// The keys are button labels, and the values are queries of `GET /export`.
export const TABLE_FORMATS = {
  "Table as Excel": { format: "xlsx" },
  "Table as CSV": { format: "csv", table: true },
};
export const FACT_FORMATS = {
  "ZIP, with photos": { format: "zip" },
  CSV: { format: "csv" },
  TSV: { format: "tsv" },
  "JSON Lines": { format: "jsonl" },
};

async function downloadExport(query) {
  showToast("Preparing the download…");
  const href = URL.createObjectURL(await sendRequest("GET", "/export", { query }));
  const filename = `${query.table || query.format === "xlsx" ? "things" : "facts"}.${query.format}`;
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const isPartial = serverInfo.private_relations.length && !query.include_private;
  showToast(`Downloaded ${filename}${isPartial ? ", without the private columns" : ""}.`);
}

/** Returns `renderButtons(formats)`, and the checkbox that adds private columns to their files. */
export function createExportControls() {
  const checkbox = h("input", { type: "checkbox" });
  const text = h("span");
  const privateField = h("label", { class: "checkbox-field", hidden: true }, checkbox, text);
  eventBus.addEventListener("info-loaded", () => {
    privateField.hidden = !serverInfo.private_relations.length;
    text.textContent = `Include private columns: ${serverInfo.private_relations.join(", ")}`;
  });
  const renderButtons = (formats) =>
    Object.entries(formats).map(([label, query]) =>
      renderButton(
        [renderIcon("download"), label],
        () => downloadExport({ ...query, include_private: checkbox.checked }).catch(showErrorToast),
        { class: "small" },
      ),
    );
  return { renderButtons, privateField };
}
