// Stroked SVG icons in a 24 × 24 view box.

import { createSvgElement, renderButton } from "./dom.js";

const ICON_PATHS = {
  ask: "M4 8V6a2 2 0 0 1 2-2h2m8 0h2a2 2 0 0 1 2 2v2m0 8v2a2 2 0 0 1-2 2h-2m-8 0H6a2 2 0 0 1-2-2v-2m5-4a3 3 0 1 0 6 0 3 3 0 1 0-6 0",
  facts: "M4 6h2m4 0h10M4 12h2m4 0h10M4 18h2m4 0h10",
  grid: "M4 5h16v14H4zm0 5h16M4 14.5h16M10 5v14",
  open: "m10 6 6 6-6 6",
  merge: "M6 4v3c0 5 6 4 6 9v4m6-16v3c0 5-6 4-6 9",
  things: "m12 3 8 4.5v9L12 21l-8-4.5v-9zm0 9 8-4.5M12 12v9m0-9L4 7.5",
  files: "M14 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8zm0 0v5h5M9 13h6m-6 4h6",
  image:
    "M6 4h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2M4 16l5-5 8 9m-3-4 2-2 4 4M15 8.5h.01",
  camera:
    "M5 7h2l2-3h6l2 3h2a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2m4 6a3 3 0 1 0 6 0 3 3 0 1 0-6 0",
  eye: "M2.5 12C5 7.5 8 5.5 12 5.5s7 2 9.5 6.5c-2.5 4.5-5.5 6.5-9.5 6.5S5 16.5 2.5 12m7 0a2.5 2.5 0 1 0 5 0 2.5 2.5 0 1 0-5 0",
  unknown: "M9 9a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1.2-1.5 2.4m0 4h.01",
  add: "M12 5v14M5 12h14",
  edit: "M4 20h4L19 9a2.8 2.8 0 0 0-4-4L4 16zm9.5-13.5 4 4",
  delete: "M4 7h16M10 11v6m4-6v6M6 7l1 13h10l1-13M9 7V4h6v3",
  close: "M6 6l12 12M18 6 6 18",
  refresh: "M19.5 13A7.5 7.5 0 1 1 18 7.5L20 10m0-5v5h-5",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 1 0-13 0M20 20l-4.5-4.5",
  phone: "M9 3h6a2 2 0 0 1 2 2v14a2 2 0 0 1-2 2H9a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2m2 14.5h2",
  lock: "M6 11h12v9H6zm2 0V8a4 4 0 0 1 8 0v3",
};

export const renderIcon = (iconName) =>
  createSvgElement(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    createSvgElement("path", { d: ICON_PATHS[iconName] }),
  );

export const renderIconButton = (iconName, label, onclick, className = "") =>
  renderButton(renderIcon(iconName), onclick, {
    class: `borderless icon-button ${className}`,
    "aria-label": label,
    title: label,
  });
