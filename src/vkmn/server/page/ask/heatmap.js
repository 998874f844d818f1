// The attention heatmap, a translucent canvas that overlays the image.

import { h } from "../shared/dom.js";

// RGBA, from zero to maximum attention.
const COLOR_STOPS = [
  [10, 12, 30, 102],
  [20, 70, 130, 64],
  [30, 210, 180, 100],
  [250, 250, 80, 128],
];
// Fraction of the maximum at which a contour is drawn, for contrast on colourful images.
const CONTOUR_LEVEL = 0.6;

const lerp = (start, end, fraction) => start + (end - start) * fraction;
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

/** Evaluates the cubic B-spline with control points `values` at the fractional index `position`. */
function evaluateSpline(values, position) {
  const [index, t] = [Math.floor(position), position - Math.floor(position)];
  const getValue = (offset) => values[clamp(index + offset, 0, values.length - 1)];
  const computeWeight = (u) => 3 * u ** 3 - 6 * u ** 2 + 4;
  return (
    ((1 - t) ** 3 * getValue(-1) +
      computeWeight(t) * getValue(0) +
      computeWeight(1 - t) * getValue(1) +
      t ** 3 * getValue(2)) /
    6
  );
}

const resampleValues = (values, size) =>
  Array.from({ length: size }, (_, index) =>
    evaluateSpline(values, ((index + 0.5) * values.length) / size - 0.5),
  );

/** Returns a canvas of `size` × `size` pixels for the 2D array `attention`. */
export function renderHeatmap(attention, size) {
  // The square root compresses the range, so that one peak does not dominate the colour scale.
  const rows = attention.map((row) => resampleValues(row.map(Math.sqrt), size));
  const columns = rows[0].map((_, x) =>
    resampleValues(
      rows.map((row) => row[x]),
      size,
    ),
  );
  const maxValue = Math.max(...columns.map((column) => Math.max(...column))) || 1;
  const imageData = new ImageData(size, size);
  columns.forEach((column, x) =>
    column.forEach((value, y) => {
      const stopPosition = (value / maxValue) * (COLOR_STOPS.length - 1);
      const stopIndex = Math.min(Math.floor(stopPosition), COLOR_STOPS.length - 2);
      const gradientNorm = Math.hypot(
        value - (columns[x + 1] ?? column)[y],
        value - (column[y + 1] ?? value),
      );
      const contourOpacity = clamp(
        1.2 - Math.abs(value - CONTOUR_LEVEL * maxValue) / (gradientNorm || 1e-9),
        0,
        1,
      );
      for (let channel = 0; channel < 4; channel++) {
        const channelValue = lerp(
          COLOR_STOPS[stopIndex][channel],
          COLOR_STOPS[stopIndex + 1][channel],
          stopPosition - stopIndex,
        );
        imageData.data[(y * size + x) * 4 + channel] = lerp(channelValue, 255, contourOpacity);
      }
    }),
  );
  const canvas = h("canvas", { width: size, height: size, "aria-hidden": "true" });
  canvas.getContext("2d").putImageData(imageData, 0, 0);
  return canvas;
}

/** Names the cell of a 3 × 3 grid that contains the maximum of `attention`, for screen readers. */
export function describePeakPosition(attention) {
  const rowMaxima = attention.map((row) => Math.max(...row));
  const y = rowMaxima.indexOf(Math.max(...rowMaxima));
  const x = attention[y].indexOf(rowMaxima[y]);
  const getGridIndex = (index, length) => Math.floor((3 * (index + 0.5)) / length);
  const labels = [
    ["top", "", "bottom"][getGridIndex(y, attention.length)],
    ["left", "", "right"][getGridIndex(x, attention[y].length)],
  ];
  return labels.join(" ").trim() || "centre";
}
