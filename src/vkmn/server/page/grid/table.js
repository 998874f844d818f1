// An editable ARIA grid. Column 0 has the things' names, and each other column one relation.

import { renderPrivateBadge } from "../facts/table.js";
import { $, h, setChildren } from "../shared/dom.js";
import { saveEdit, showToast } from "../shared/edits.js";
import { renderIcon } from "../shared/icons.js";
import { getThingUrl } from "../shared/things.js";
import { renameThing } from "../things/identity.js";

const PAGE_KEY_ROW_COUNT = 10;
// [row offset, column offset] by `KeyboardEvent.key`.
const KEY_OFFSETS = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-PAGE_KEY_ROW_COUNT, 0],
  PageDown: [PAGE_KEY_ROW_COUNT, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

const clamp = (index, count) => Math.max(0, Math.min(index, count - 1));
const getValues = (row, columnIndex) => (columnIndex ? row.cells[columnIndex - 1] : [row.name]);

/** `onIdle` is called when no cell is being edited or saved any more. */
export function createGridTable(onIdle) {
  const element = h("div", { class: "grid-container card" });
  let page, isEditable, editor, wasActiveOnPointerDown;
  let [rowIndex, columnIndex] = [0, 0];
  let pendingSaveCount = 0;
  let saveQueue = Promise.resolve(); // Undo needs the edits in the order that they were saved.

  const getActiveCell = () => $("tbody", element).rows[rowIndex].cells[columnIndex];
  const isBusy = () => Boolean(editor) || pendingSaveCount > 0;

  /** An id cannot change, and one input cannot hold several values. */
  function canEditCell(row, index) {
    const values = getValues(row, index);
    const isId = index > 0 && values[0] === row.id && row.id !== row.name;
    return isEditable && values.length < 2 && !isId;
  }

  function renderCellContent(row, index) {
    const text = h("span", { dir: "auto" }, getValues(row, index).join("; "));
    const attributes = { href: getThingUrl(row.id), tabindex: -1, title: `Open ${row.name}` };
    return h("div", {}, text, index === 0 && h("a", attributes, renderIcon("open")));
  }

  function renderRow(row) {
    const renderCell = (index) =>
      h(
        "td",
        {
          role: index ? "gridcell" : "rowheader",
          tabindex: -1,
          "aria-readonly": String(!canEditCell(row, index)),
        },
        renderCellContent(row, index),
      );
    return h("tr", {}, [row.name, ...row.cells].map((_, index) => renderCell(index)));
  }

  function selectCell(newRowIndex, newColumnIndex, shouldFocus = true) {
    $('td[tabindex="0"]', element)?.setAttribute("tabindex", -1);
    rowIndex = clamp(newRowIndex, page.items.length);
    columnIndex = clamp(newColumnIndex, page.columns.length + 1);
    getActiveCell().tabIndex = 0;
    if (shouldFocus) getActiveCell().focus();
  }

  function saveCell(row, index, value) {
    const old = getValues(row, index);
    if (value === (old[0] ?? "")) return;
    const { relation } = page.columns[index - 1] ?? {};
    if (index) row.cells[index - 1] = value ? [value] : [];
    else row.name = value;
    async function sendEdit() {
      const { id, name } = row;
      if (!index) return (row.id = (await renameThing(id, old[0], value)).thing.id);
      const message = value
        ? `Set “${name}, ${relation}” to “${value}”.`
        : `Cleared “${name}, ${relation}”.`;
      await saveEdit(message, ["PUT", "/cell", { json: { id, relation, old, value } }]);
    }
    const showFailure = ({ message }) =>
      showToast(`${value ? `“${value}”` : "That"} was not saved. ${message}`, { isError: true });
    pendingSaveCount++;
    saveQueue = saveQueue
      .then(sendEdit)
      .catch(showFailure)
      .then(() => --pendingSaveCount || editor || onIdle());
  }

  function startEditing(initialText) {
    const [row, index, cell] = [page.items[rowIndex], columnIndex, getActiveCell()];
    const label = `${page.columns[index - 1]?.relation ?? "Name"} of ${row.name}`;
    // An `input` element strips newlines, which an imported cell can contain.
    const input = h("textarea", { dir: "auto", "aria-label": label, enterkeyhint: "done" });
    input.value = getValues(row, index)[0] ?? "";
    const originalText = input.value; // with the element's newline normalization
    input.value = initialText ?? originalText;

    function stopEditing(shouldSave, offsets) {
      if (editor !== input) return;
      editor = undefined;
      if (shouldSave && input.value !== originalText) saveCell(row, index, input.value.trim());
      if (offsets) selectCell(rowIndex + offsets[0], columnIndex + offsets[1]);
      input.remove();
      // The link stays, since this may run between the two events of a click on it.
      $("span", cell).textContent = getValues(row, index).join("; ");
      if (!isBusy()) onIdle();
    }

    input.addEventListener("keydown", (event) => {
      event.stopPropagation();
      const offsets = {
        Enter: !event.shiftKey && [1, 0],
        Tab: [0, event.shiftKey ? -1 : 1],
        Escape: [0, 0],
      }[event.key];
      if (!offsets || event.isComposing) return;
      event.preventDefault();
      stopEditing(event.key !== "Escape", offsets);
    });
    // Switching to another window keeps the editor open.
    input.addEventListener("blur", () => document.hasFocus() && stopEditing(true));
    editor = cell.appendChild(input);
    input.focus();
    input.setSelectionRange(input.value.length, input.value.length);
  }

  element.addEventListener("keydown", (event) => {
    if (!event.target.matches("td")) return;
    const { key } = event;
    const row = page.items[rowIndex];
    const canEdit = canEditCell(row, columnIndex);
    const isShortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    if (KEY_OFFSETS[key] && !event.altKey) {
      selectCell(rowIndex + KEY_OFFSETS[key][0], columnIndex + KEY_OFFSETS[key][1]);
    } else if (key === "Enter" && (isShortcut || !canEdit)) {
      location.hash = getThingUrl(row.id);
    } else if (!canEdit || isShortcut) {
      return;
    } else if (key === "Enter" || key === "F2") {
      startEditing();
    } else if ((key === "Delete" || key === "Backspace") && columnIndex) {
      saveCell(row, columnIndex, "");
      $("span", getActiveCell()).textContent = "";
    } else if ([...key].length === 1) {
      startEditing(key);
    } else {
      return;
    }
    event.preventDefault();
  });
  element.addEventListener("focusin", ({ target }) => {
    if (!target.matches("td")) return;
    selectCell(target.parentNode.sectionRowIndex, target.cellIndex, false);
  });
  element.addEventListener("pointerdown", ({ target }) => {
    wasActiveOnPointerDown = target.closest("td") === document.activeElement;
  });
  // The second click or tap on a cell edits it.
  element.addEventListener("click", ({ target }) => {
    if (!wasActiveOnPointerDown || editor || target.closest("a")) return;
    const row = page.items[rowIndex];
    if (canEditCell(row, columnIndex)) startEditing();
    else if (getValues(row, columnIndex).length > 1) location.hash = getThingUrl(row.id);
  });

  /** Shows a nonempty response of `GET /grid`, and keeps the focus at the same position. */
  function showPage(newPage, isPageEditable, isNewRange) {
    const hadFocus = element.contains(document.activeElement);
    const { scrollTop, scrollLeft } = element;
    [page, isEditable] = [newPage, isPageEditable];
    const headerCells = [{ relation: "Name" }, ...page.columns].map((column) =>
      h("th", { scope: "col" }, column.relation, renderPrivateBadge(column)),
    );
    const table = h(
      "table",
      { role: "grid", "aria-label": "Things" },
      h("thead", {}, h("tr", {}, headerCells)),
      h("tbody", {}, page.items.map(renderRow)),
    );
    setChildren(element, table);
    selectCell(isNewRange ? 0 : rowIndex, columnIndex, false);
    if (hadFocus) getActiveCell().focus({ preventScroll: true });
    element.scrollTo(scrollLeft, isNewRange ? 0 : scrollTop);
  }

  return { element, showPage, isBusy };
}
