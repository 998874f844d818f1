// DOM helpers. String children become text nodes, so user input is never parsed as HTML.

export const $ = (selector, root = document) => root.querySelector(selector);

/** Replaces the children of `element`. Flattens nested arrays and skips falsy values. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Creates an HTML element, as in hyperscript. Attributes named `on*` are event listeners. */
export const h = (tag, attributes = {}, ...children) =>
  initializeElement(document.createElement(tag), attributes, children);

export const createSvgElement = (tag, attributes = {}, ...children) =>
  initializeElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );

/** Wraps `action` so that calls are ignored while the promise of an earlier call is pending. */
export function ignoreWhilePending(action) {
  let isPending = false;
  return async (...args) => {
    if (isPending) return;
    isPending = true;
    try {
      await action(...args);
    } finally {
      isPending = false;
    }
  };
}

export const renderButton = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick: ignoreWhilePending(onclick), ...attributes }, label);

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;

export const renderLoading = (text) => h("p", { class: "loading" }, text);

export const renderWarning = (text) => h("p", { class: "warning" }, text);

export const renderEmptyState = (title, hint) =>
  h("div", { class: "empty-state" }, h("h2", {}, title), h("p", {}, hint));

export const renderError = (error, onRetry, retryLabel = "Try again") =>
  h(
    "div",
    { class: "error-message", role: "alert" },
    h("p", {}, error.message),
    onRetry && renderButton(retryLabel, onRetry, { class: "small" }),
  );

export const renderViewHeader = (title, subtitle, ...actions) =>
  h(
    "header",
    { class: "view-header" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "muted" }, subtitle)),
    actions,
  );

/** Sets the ARIA live region, after a delay: it is inert until a modal dialog has closed. */
export function announceText(text) {
  $("#live-region").textContent = "";
  setTimeout(() => ($("#live-region").textContent = text), 100);
}

/** Like `setChildren`, but moves focus inside `element` to the new control at the same index. */
export function setChildrenKeepingFocus(element, ...children) {
  const getControls = () => [...element.querySelectorAll("a, button, input:not([hidden])")];
  const focusIndex = getControls().indexOf(document.activeElement);
  setChildren(element, children);
  if (focusIndex < 0) return;
  (getControls()[focusIndex] ?? getControls().at(-1) ?? $("h1")).focus({ preventScroll: true });
}

/** Wraps `task(signal, ...args)` so that each call aborts the previous call's `signal`. */
export function makeRestartable(task) {
  let controller;
  return (...args) => {
    controller?.abort();
    controller = new AbortController();
    return task(controller.signal, ...args);
  };
}
