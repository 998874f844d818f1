// Alternative subjects for an answer. Selecting one repeats the question about that thing.

import { formatPercent, h, renderButton } from "../shared/dom.js";
import {
  isSameThing,
  renderThingName,
  renderThingThumbnail,
  renderTileContent,
} from "../shared/things.js";
import { openThingPicker } from "./correction.js";

const UNRESOLVED_REASON_CODES = ["thing_not_recognised", "ambiguous_thing"];

/** Returns the element of `candidates` that is the answer's subject, or undefined. */
function findSubject({ facts, seen, reason_code }, candidates, requestedThing) {
  if (UNRESOLVED_REASON_CODES.includes(reason_code)) return undefined;
  const citedThings = facts.map(({ subject, id }) => ({ name: subject, id }));
  return [...citedThings, ...(requestedThing ? [requestedThing] : seen)]
    .map((thing) => candidates.find((candidate) => isSameThing(candidate, thing)))
    .find(Boolean);
}

const renderSection = (title, listClass, buttons, footer) =>
  h(
    "div",
    { class: "stack compact" },
    h("h3", {}, title),
    h(
      "ul",
      { class: listClass, "aria-label": "Candidates" },
      buttons.map((button) => h("li", {}, button)),
    ),
    footer,
  );

/**
 * `requestedThing` is the thing that was sent with the question, or null.
 * `onSelect` receives the selected thing, and the misrecognised one if there is one.
 */
export function renderCandidates(answer, { candidates, requestedThing, onSelect }) {
  const subject = findSubject(answer, candidates, requestedThing);
  const alternatives = candidates.filter((thing) => !isSameThing(thing, subject));
  if (!alternatives.length) return null;

  if (!subject) {
    const renderTile = (thing) =>
      renderButton(renderTileContent(thing, formatPercent(thing.score)), () => onSelect(thing), {
        class: "tile",
      });
    // A thing without reference images is never a candidate, so offer the full list too.
    const openPicker = () => openThingPicker(onSelect, alternatives);
    const footer = h("div", {}, renderButton("Another thing", openPicker, { class: "small" }));
    return (
      answer.basis === "unknown" &&
      renderSection("Which of these is it?", "tiles compact", alternatives.map(renderTile), footer)
    );
  }

  function renderChip(thing) {
    // If `thing` was also recognised, the image contains both and `subject` is not an error.
    const isRecognized = answer.seen.some((other) => isSameThing(thing, other));
    const label = [
      renderThingThumbnail(thing),
      h("span", {}, renderThingName(thing.name, thing.id)),
    ];
    const onclick = () => onSelect(thing, isRecognized || requestedThing ? undefined : subject);
    return renderButton(label, onclick, { class: "chip candidate" });
  }

  const title = ["Not ", renderThingName(subject.name, subject.id), "? Switch to"];
  return renderSection(title, "row", alternatives.map(renderChip));
}
