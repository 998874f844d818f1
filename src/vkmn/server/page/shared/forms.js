// Forms and dialogs.

import { $, h, ignoreWhilePending, renderButton, renderError, setChildren } from "./dom.js";
import { showErrorToast } from "./edits.js";
import { renderIconButton } from "./icons.js";

const CONFIRMABLE_ERROR_CODES = ["name_in_use", "needs_confirmation"];

export const renderField = (label, control) =>
  h("label", { class: "field" }, h("span", {}, label), control);

export const renderTextInput = (value = "", attributes = {}) =>
  h("input", { value, required: true, autocomplete: "off", dir: "auto", ...attributes });

/**
 * If `action` throws, the form shows the error message and keeps its input values. If the error
 * can be confirmed, it shows a button `confirmLabel`, which calls `action({isConfirmed: true})`.
 */
export function renderForm(options, ...fields) {
  const { submitLabel, action, onCancel, confirmLabel, submitClass = "primary" } = options;
  const errorContainer = h("div", { class: "hide-empty" });
  const submitButton = h("button", { class: submitClass }, submitLabel);

  const submitForm = ignoreWhilePending(async (isConfirmed) => {
    submitButton.ariaDisabled = "true"; // The `disabled` attribute would remove focus.
    setChildren(errorContainer);
    try {
      await action({ isConfirmed });
    } catch (error) {
      const isConfirmable = confirmLabel && CONFIRMABLE_ERROR_CODES.includes(error.code);
      const onConfirm = isConfirmable && (() => submitForm(true));
      // The form may have been closed while `action` was pending.
      if (!errorContainer.isConnected) showErrorToast(error);
      else setChildren(errorContainer, renderError(error, onConfirm, confirmLabel));
    }
    submitButton.ariaDisabled = null;
  });

  function handleSubmit(event) {
    event.preventDefault();
    submitForm(false);
  }

  const actions = h(
    "div",
    { class: "actions" },
    onCancel && renderButton("Cancel", onCancel),
    submitButton,
  );
  // A confirmation applies only to the values that the server refused.
  const oninput = () => $("button", errorContainer) && setChildren(errorContainer);
  const attributes = { class: "stack", onsubmit: handleSubmit, oninput };
  return h("form", attributes, fields, errorContainer, actions);
}

/** A modal dialog with one or more steps. The browser restores focus when it closes. */
export class Dialog {
  element = h("dialog", {
    "aria-labelledby": "dialog-title",
    onclose: () => this.element.remove(),
  });
  close = () => this.element.close();

  showContent(title, ...content) {
    const heading = h("h2", { id: "dialog-title" }, title);
    const body = h("div", { class: "stack" }, content);
    setChildren(
      this.element,
      h("header", {}, heading, renderIconButton("close", "Close", this.close)),
      body,
    );
    if (!this.element.open) document.body.appendChild(this.element).showModal();
    ($("[autofocus]", body) ?? $("input:not([hidden]), button", body)).focus();
  }

  /** When `action` succeeds, closes the dialog and calls `onSuccess` with the result. */
  showForm(title, { action, onSuccess, ...options }, ...fields) {
    const submitAndClose = async (submission) => {
      const result = await action(submission);
      this.close();
      onSuccess?.(result);
    };
    this.showContent(
      title,
      renderForm({ ...options, action: submitAndClose, onCancel: this.close }, fields),
    );
  }
}
