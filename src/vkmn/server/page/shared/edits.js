// Saving edits, the undo stack and toast notifications.

import { emitEvent, sendRequest } from "./api.js";
import { $, announceText, h, ignoreWhilePending, renderButton, setChildren } from "./dom.js";
import { renderIconButton } from "./icons.js";

const TOAST_DURATION_SECONDS = 8;
const undoStack = []; // Entries are {message, undoKeys}.
let toastTimer;

function dismissToast() {
  if ($("#toast").contains(document.activeElement)) $("h1").focus({ preventScroll: true });
  setChildren($("#toast"));
}

/** The toast has no timeout if `isError` is set or `warnings` is not empty. */
export function showToast(summary, { isUndoable = false, isError = false, warnings = [] } = {}) {
  const message = [summary, ...warnings].join("\n");
  clearTimeout(toastTimer);
  dismissToast();
  setChildren(
    $("#toast"),
    h("p", {}, message),
    isUndoable && renderButton("Undo", undoLastEdit, { class: "borderless small" }),
    renderIconButton("close", "Dismiss", dismissToast),
  ).classList.toggle("has-error", isError);
  $("#toast").classList.toggle("has-warnings", warnings.length > 0);
  announceText(message);
  if (!isError && !warnings.length) {
    toastTimer = setTimeout(dismissToast, TOAST_DURATION_SECONDS * 1000);
  }
}

/** Reports the error of an action that has no form to display it in. */
export const showErrorToast = (error) => showToast(error.message, { isError: true });

/**
 * Sends `requests` in order as one undoable edit, and returns the last response. Each is an array
 * of `sendRequest` arguments, or a function from the previous response to such an array or to a
 * falsy value, which skips it.
 */
export async function saveEdit(message, ...requests) {
  const undoKeys = [];
  let response;
  try {
    for (const request of requests) {
      const requestArguments = Array.isArray(request) ? request : request(response);
      if (!requestArguments) continue;
      response = await sendRequest(...requestArguments);
      if (response.undo) undoKeys.push(response.undo);
    }
  } catch (error) {
    // The target may have been changed by another client, so reload it.
    if (!response && [404, 409].includes(error.status)) notifyEdited();
    throw error;
  } finally {
    // Requests that succeeded must remain undoable when a later one fails.
    if (undoKeys.length) undoStack.push({ message, undoKeys });
    if (response) notifyEdited();
  }
  if (undoKeys.length) showToast(message, { isUndoable: true, warnings: response.warnings });
  else showToast("Nothing changed: the base has that already.");
  return response;
}

/** Reports a saved import or source removal. `undoKey` is null if it cannot be undone. */
export function reportChange(message, undoKey) {
  if (undoKey) undoStack.push({ message, undoKeys: [undoKey] });
  showToast(message, { isUndoable: Boolean(undoKey) });
  notifyEdited();
}

const undoLastEdit = ignoreWhilePending(async () => {
  if (!undoStack.length) return;
  const edit = undoStack.pop();
  try {
    for (; edit.undoKeys.length; edit.undoKeys.pop()) {
      await sendRequest("POST", `/undo/${edit.undoKeys.at(-1)}`);
    }
    showToast(`Undone: ${edit.message}`);
  } catch (error) {
    // A 409 is not permanent: the other client can undo its later change.
    if (![400, 404].includes(error.status)) undoStack.push(edit);
    showToast(`Not undone: ${edit.message}\n${error.message}`, { isError: true });
  }
  notifyEdited();
});

/** Updates the undo button and emits `edited`. */
export function notifyEdited() {
  const undoButton = $("#undo-button");
  if (!undoStack.length && document.activeElement === undoButton) {
    $("h1").focus({ preventScroll: true });
  }
  undoButton.hidden = !undoStack.length;
  undoButton.title = undoStack.at(-1)?.message ?? "";
  emitEvent("edited");
}

$("#undo-button").addEventListener("click", undoLastEdit);
addEventListener("keydown", (event) => {
  const isUndoShortcut = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.shiftKey;
  if (isUndoShortcut && !event.target.closest("input, textarea") && !$("dialog")) {
    event.preventDefault();
    undoLastEdit();
  }
});
