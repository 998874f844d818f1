// The query image, overlaid with bounding boxes and the heatmap of one answer.

import { h, renderButton, setChildren } from "../shared/dom.js";
import { describePeakPosition, renderHeatmap } from "./heatmap.js";

const OVERLAY_SIZE_PX = 560;
const THUMBNAIL_SIZE_PX = 140;

/** `src` is the URL of the image as the server decodes it for the model. */
export function createImageViewer(src) {
  const image = h("img", { src, alt: "The photo that you are asking about" });
  const boxLayer = h("div", { class: "box-layer hide-empty" });
  const container = h("div", { class: "image-container" }, image, boxLayer);
  const caption = h("figcaption", { class: "muted hide-empty" });
  let pressedButton;

  function toggleHeatmap(button, { attention, question }) {
    pressedButton?.setAttribute("aria-pressed", "false");
    pressedButton = button === pressedButton ? null : button;
    pressedButton?.setAttribute("aria-pressed", "true");
    setChildren(
      container,
      image,
      pressedButton && renderHeatmap(attention, OVERLAY_SIZE_PX),
      boxLayer,
    );
    const legend = h("span", { class: "legend", "aria-hidden": "true" }, "less", h("i"), "more");
    setChildren(
      caption,
      pressedButton && [h("span", {}, `Where it looked for “${question}”`), legend],
    );
    if (pressedButton) container.scrollIntoView({ block: "nearest" });
  }

  /** Returns a button with a thumbnail of the answer's heatmap, which toggles the overlay. */
  function renderHeatmapToggle(answer) {
    if (answer.attention.flat().length <= 1) return null; // No vision model ran.
    const thumbnail = h("span", { class: "image-container" }, h("img", { src, alt: "" }));
    thumbnail.append(renderHeatmap(answer.attention, THUMBNAIL_SIZE_PX));
    const button = renderButton(
      [thumbnail, "Where it looked"],
      () => toggleHeatmap(button, answer),
      {
        class: "heatmap-toggle",
        "aria-pressed": "false",
        "aria-label": `Where it looked: mostly at the ${describePeakPosition(answer.attention)}`,
      },
    );
    return button;
  }

  return {
    element: h("figure", { class: "image-viewer" }, container, caption),
    renderHeatmapToggle,
    boxLayer,
  };
}
