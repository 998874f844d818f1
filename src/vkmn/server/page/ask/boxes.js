// Bounding box overlays. Coordinates are normalised to [0, 1], so they fit any display size.

import { h, renderButton } from "../shared/dom.js";
import { formatThingName, isSameThing, renderThingName } from "../shared/things.js";

const computeArea = ({ box: [left, top, right, bottom] }) => (right - left) * (bottom - top);

function positionElement(element, [left, top, right, bottom]) {
  const insets = [top, 1 - right, 1 - bottom, left];
  element.style.inset = insets.map((fraction) => `${fraction * 100}%`).join(" ");
  return element;
}

/** Returns the things that have a `box`. An ambiguous answer may list them only in `closest`. */
export function getLocatedThings({ seen, closest, reason_code }) {
  const things = seen.filter(({ box }) => box);
  if (reason_code !== "ambiguous_thing") return things;
  const isNew = (thing) => thing.box && !things.some((other) => isSameThing(thing, other));
  return [...things, ...closest.filter(isNew)];
}

export function renderThingBoxes(things, selectedThing, onSelect) {
  function renderBox(thing) {
    const [left, , right] = thing.box;
    const label = h("span", { dir: "auto" }, renderThingName(thing.name, thing.id));
    const button = renderButton(label, () => onSelect(thing), {
      // A label wider than its box extends towards the centre, where it is not clipped.
      class: `thing-box ${left + right > 1 ? "align-right" : ""}`,
      "aria-label": `Ask about ${formatThingName(thing)}`,
      "aria-pressed": String(isSameThing(thing, selectedThing)),
    });
    return positionElement(button, thing.box);
  }

  // Sort by descending area, so that a nested box is on top and receives pointer events.
  return things.toSorted((a, b) => computeArea(b) - computeArea(a)).map(renderBox);
}

export const renderWordBoxes = (words) =>
  words.map(({ text, box }) =>
    positionElement(h("span", { class: "word-box", role: "img", "aria-label": text }), box),
  );
