// Text for the change summary of an import or a source removal.

import { formatCount, h, renderWarning } from "../shared/dom.js";

const listFormat = new Intl.ListFormat("en-GB");

/** Returns such text as `adds 2 facts and changes 1 value`, or "" if all counts are zero. */
export function formatChanges({ added, changed, removed, removed_photos }, isPast = false) {
  const clauses = [
    [added, "fact", isPast ? "added" : "adds"],
    [changed, "value", isPast ? "changed" : "changes"],
    [removed, "fact", isPast ? "removed" : "removes"],
    [removed_photos, "photo", removed ? "" : isPast ? "removed" : "removes"],
  ];
  return listFormat.format(
    clauses
      .filter(([count]) => count)
      .map(([count, noun, verb]) => `${verb} ${formatCount(count, noun)}`.trim()),
  );
}

export function renderConflicts({ conflicts, conflict_count: count }) {
  const omittedCount = count - conflicts.length;
  const lines = [...conflicts];
  if (omittedCount) lines.push(`And ${formatCount(omittedCount, "other")}.`);
  return (
    count > 0 &&
    h(
      "details",
      { class: "warning", open: count <= 3 },
      h("summary", {}, formatCount(count, "conflict")),
      h("ul", { "aria-label": "Conflicts" }, lines.map((line) => h("li", {}, line))),
    )
  );
}

export function renderChanges(changes) {
  const names = listFormat.format(changes.replaced.map(({ name }) => name));
  const effect = formatChanges(changes) || "changes no fact";
  const text = names ? `This replaces the earlier ${names}. It ${effect}.` : `This ${effect}.`;
  return [names ? renderWarning(text) : h("p", { class: "muted" }, text), renderConflicts(changes)];
}

/** Returns whether `changes` would replace or remove more than `shownChanges` did. */
export function isMoreDestructive(changes, shownChanges) {
  const getLosses = (summary) => [
    summary?.removed ?? 0,
    summary?.changed ?? 0,
    summary?.removed_photos ?? 0,
    summary?.conflict_count ?? 0,
  ];
  const shownIds = shownChanges?.replaced.map(({ id }) => id) ?? [];
  return (
    getLosses(changes).some((count, index) => count > getLosses(shownChanges)[index]) ||
    changes.replaced.some(({ id }) => !shownIds.includes(id))
  );
}
