// The column mapping editor of an import preview: a heading and a role for each column.

import { h } from "../shared/dom.js";

// The keys are the values of `columns[].role` in the `/import/preview` response.
const ROLE_LABELS = {
  name: "Name",
  id: "Id",
  aliases: "Aliases",
  photos: "Photos",
  fact: "A fact",
  subject: "Thing",
  relation: "Relation",
  object: "Value",
  private: "Private",
  "left out": "Left out",
};
const SELECTABLE_ROLES = ["name", "id", "aliases", "relation", "object", "private", "left out"];
// The server infers these roles from the heading, so they are assigned by renaming the column.
const HEADING_ROLES = ["aliases", "relation", "object"];
const REPEATABLE_ROLES = ["aliases", "private", "left out"];

/** The controls start with the options that `columns` were read with. */
export function createColumnEditor(columns, onchange) {
  const controls = columns.map(({ heading, new_heading, role, is_role_specified }, columnIndex) => {
    const isUnique = heading && columns.filter((other) => other.heading === heading).length === 1;
    const label = isUnique ? heading : `${heading} column ${columnIndex + 1}`.trim();
    const input = h("input", {
      value: new_heading || heading,
      placeholder: "No heading",
      "aria-label": `Heading of ${label}`,
      oninput: onchange,
    });
    const select = h(
      "select",
      { "aria-label": `Read ${label} as` },
      h("option", { value: "" }),
      SELECTABLE_ROLES.map((value) => h("option", { value }, ROLE_LABELS[value])),
    );
    if (is_role_specified) select.value = role;
    select.addEventListener("change", () => {
      for (const { select: other } of REPEATABLE_ROLES.includes(select.value) ? [] : controls) {
        if (other !== select && other.value === select.value) other.value = "";
      }
      onchange();
    });
    // The server identifies a column by its heading, or by its position, such as `#3`.
    return { heading, key: isUnique ? heading : `#${columnIndex + 1}`, input, select };
  });

  /** Returns the column mapping as fields of a table in `/upload/preview` and `/upload/import`. */
  function getMappingFields() {
    const fields = { skip: [], private: [] };
    const renamePairs = [];
    for (const { heading, key, input, select } of controls) {
      const role = select.value;
      let newHeading = HEADING_ROLES.includes(role) ? role : input.value.trim() || heading;
      if (role === "left out") fields.skip.push(key);
      if (["name", "id", "private"].includes(role)) {
        // These are looked up after skipping, which shifts positions, so use a unique heading.
        if (newHeading === heading && key !== heading) newHeading = `${heading || role} ${key}`;
        if (role === "private") fields.private.push(newHeading);
        else fields[`${role}_column`] = newHeading;
      }
      if (newHeading !== heading) renamePairs.push([key, newHeading]);
    }
    return { ...fields, rename: Object.fromEntries(renamePairs) };
  }

  function showDetectedRoles(detectedColumns) {
    controls.forEach(({ select }, columnIndex) => {
      const roleLabel = !select.value && ROLE_LABELS[detectedColumns[columnIndex]?.role];
      select.options[0].textContent = roleLabel ? `Auto: ${roleLabel.toLowerCase()}` : "Automatic";
      for (const row of table.rows) {
        row.cells[columnIndex].classList.toggle(
          "skipped",
          detectedColumns[columnIndex]?.role === "left out",
        );
      }
    });
  }

  const headerCells = controls.map(({ input, select }) => h("th", {}, input, select));
  const renderRow = (_, rowIndex) =>
    h(
      "tr",
      {},
      columns.map(({ cells }) => h("td", {}, cells[rowIndex])),
    );
  const body = h("tbody", {}, columns[0].cells.map(renderRow));
  const table = h(
    "table",
    { "aria-label": "Columns" },
    h("thead", {}, h("tr", {}, headerCells)),
    body,
  );
  return {
    element: h("div", { class: "column-editor card" }, table),
    getMappingFields,
    showDetectedRoles,
  };
}
