// The content of an answer card: text, basis, confidence and supporting facts.

import { formatSource, renderPrivateBadge, renderTriple } from "../facts/table.js";
import { formatPercent, h, renderButton } from "../shared/dom.js";
import { renderIcon, renderIconButton } from "../shared/icons.js";
import { getThingUrl, renderThingName } from "../shared/things.js";

// Maps `answer.basis` to [icon name, label].
const BASIS_BADGES = {
  facts: ["facts", "From facts"],
  photo: ["eye", "From the photo"],
  unknown: ["unknown", "No answer"],
};
const LOW_CONFIDENCE_THRESHOLD = 0.5;

const isUnknown = ({ basis }) => basis === "unknown";

const formatValues = ({ reason_code, facts, values }) =>
  (reason_code === "ambiguous_column"
    ? facts.map((fact) => `${fact.relation}: ${fact.object}`)
    : values
  ).join("; ");

const getAnswerText = (answer) =>
  isUnknown(answer) ? "Unknown" : answer.record_of || formatValues(answer);

// Upper case, because `toUpperCase` maps both ß and ss to SS.
const normalizeWords = (text) => String(text.normalize("NFKC").toUpperCase().match(/[A-Z]+/g));
const isQuestionRewritten = ({ question, read_as }) =>
  read_as && normalizeWords(question) !== normalizeWords(read_as);

const formatSentence = (text) => `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;

/** Returns a plain-text summary of `answer` for screen readers. */
export const formatAnnouncement = (answer) =>
  [
    isUnknown(answer)
      ? "Unknown."
      : `${formatValues(answer)}. ${BASIS_BADGES[answer.basis][1]}, ` +
        `${formatPercent(answer.confidence)} confidence.`,
    answer.reason && formatSentence(answer.reason),
    answer.operation && `Computed: ${answer.operation}`,
  ]
    .filter(Boolean)
    .join(" ");

function renderMeter(fraction) {
  const bar = h("i");
  bar.style.width = formatPercent(fraction);
  return h("span", { class: "meter", "aria-hidden": "true" }, bar);
}

function renderBasis({ basis, confidence }) {
  const [iconName, label] = BASIS_BADGES[basis];
  const suffix = confidence < LOW_CONFIDENCE_THRESHOLD ? ": a guess" : "";
  return h(
    "p",
    { class: "answer-basis row" },
    h("span", { class: "badge" }, renderIcon(iconName), label),
    basis !== "unknown" && [
      renderMeter(confidence),
      h("span", {}, `${formatPercent(confidence)} confidence${suffix}`),
    ],
  );
}

function renderCitedFacts(facts) {
  const renderItem = (fact) =>
    h("li", {}, renderTriple(fact), h("span", { class: "source" }, formatSource(fact)));
  return h(
    "ul",
    { class: "cited-facts", "aria-label": "The facts that it rests on" },
    facts.map(renderItem),
  );
}

function renderRecord(facts, id) {
  const renderCell = (fact) =>
    h("div", {}, h("dt", {}, fact.relation, renderPrivateBadge(fact)), h("dd", {}, fact.object));
  const sources = [...new Set(facts.map(formatSource))].join(", ");
  // The answer text already includes `id`.
  const cells = facts.filter((fact) => fact.object !== id).map(renderCell);
  return h("div", { class: "record" }, h("dl", {}, cells), h("p", { class: "source" }, sources));
}

const renderOperation = (operation) =>
  h("p", { class: "operation" }, "Computed ", h("code", { dir: "auto" }, operation));

function renderThingLinks(things) {
  const renderItem = ({ name, id }) =>
    h("li", {}, h("a", { href: getThingUrl(id || name) }, renderThingName(name, id)));
  return h("ul", { class: "row", "aria-label": "Matching things" }, things.map(renderItem));
}

function renderDetails({ facts, considered, alternatives, seen }, hasImage) {
  const getFactKey = (fact) => JSON.stringify([fact.id, fact.subject, fact.relation, fact.object]);
  const citedKeys = new Set(facts.map(getFactKey));
  const uncitedFacts = considered.filter((fact) => !citedKeys.has(getFactKey(fact)));
  const renderScore = ([label, score]) =>
    h(
      "li",
      {},
      h("span", {}, label),
      renderMeter(score),
      h("span", { class: "percentage" }, formatPercent(score)),
    );
  const renderScoreList = (title, entries, emptyText) => [
    h("h3", {}, title),
    entries.length
      ? h("ul", { class: "scores" }, entries.map(renderScore))
      : h("p", { class: "muted" }, emptyText),
  ];
  return h(
    "details",
    {},
    h("summary", {}, hasImage ? "What else it saw and considered" : "What else it considered"),
    hasImage &&
      renderScoreList(
        "Seen in the photo",
        seen.map((thing) => [renderThingName(thing.name, thing.id), thing.score]),
        "Nothing from the facts.",
      ),
    renderScoreList(
      "Other answers",
      alternatives.map((alternative) => [alternative.answer, alternative.score]),
      "None came close.",
    ),
    renderScoreList(
      "Other facts",
      uncitedFacts.map((fact) => [renderTriple(fact), fact.weight]),
      "None bore on it.",
    ),
  );
}

/** Returns the card's children after the heading. With no image, omit `renderHeatmapToggle`. */
export function renderAnswer(
  answer,
  { renderHeatmapToggle, candidateList, onCorrect, onAskAgain },
) {
  const { facts, reason, operation, things } = answer;
  const recordName = answer.record_of;
  const recordId = recordName && facts.find((fact) => fact.id)?.id;
  const text = getAnswerText(answer);
  const lengthClass = text.length > 60 ? "long" : "";
  const correctionLabel = isUnknown(answer) ? "Give the answer" : "Correct this";
  return [
    h("p", { class: `answer-text ${lengthClass}`, dir: "auto" }, renderThingName(text, recordId)),
    renderBasis(answer),
    renderHeatmapToggle?.(answer),
    reason && h("p", { class: "muted" }, formatSentence(reason)),
    operation && renderOperation(operation),
    things.length > 0 && renderThingLinks(things),
    isQuestionRewritten(answer) && h("p", { class: "muted" }, `Read as “${answer.read_as}”`),
    recordName ? renderRecord(facts, recordId) : facts.length > 0 && renderCitedFacts(facts),
    candidateList,
    h(
      "div",
      { class: "answer-footer" },
      renderDetails(answer, Boolean(renderHeatmapToggle)),
      h(
        "div",
        { class: "answer-actions" },
        renderButton([renderIcon("edit"), correctionLabel], onCorrect, {
          class: "borderless small edit-only",
        }),
        renderIconButton("refresh", "Ask again", onAskAgain),
      ),
    ),
  ];
}
