// Dialogs that correct an answer: a misrecognised thing, or an incorrect or missing fact.

import { addFact, createFactFields, replaceFact } from "../facts/form.js";
import { formatSource, renderTriple } from "../facts/table.js";
import { h, renderButton } from "../shared/dom.js";
import { saveEdit } from "../shared/edits.js";
import { Dialog } from "../shared/forms.js";
import { renderIcon } from "../shared/icons.js";
import { buildAddImagesRequest } from "../shared/things.js";
import { showThingForm } from "../things/picker.js";

const RECOGNITION_SCORE_THRESHOLD = 0.3;
const FACT_FORM_LABELS = { submitLabel: "Save and ask again", confirmLabel: "Replace it" };

/** Converts a `/thing/photos` response's thing, which now has the query image, to a selection. */
const toSelectedThing = (thing) => ({ ...thing, name: thing.names[0], hasQueryImage: true });

/** Returns the updated thing. Also removes `image` from each of `wrongThings` that has it. */
export async function addReferenceImage({ name, id }, image, wrongThings) {
  let additionResponse;

  const createRemovalStep = (wrongThing) => (previousResponse) => {
    additionResponse ??= previousResponse;
    const [digest] = additionResponse.digests;
    const isMislabeled =
      wrongThing.photos?.includes(digest) && wrongThing.id !== additionResponse.thing.id;
    return isMislabeled && ["DELETE", "/thing/photos", { query: { id: wrongThing.id, digest } }];
  };

  const thingsById = new Map(wrongThings.filter(Boolean).map((thing) => [thing.id, thing]));
  const lastResponse = await saveEdit(
    `Taught this photo as “${name}”.`,
    buildAddImagesRequest(id || name, image),
    ...[...thingsById.values()].map(createRemovalStep),
  );
  return toSelectedThing((additionResponse ?? lastResponse).thing);
}

const renderOptionButton = (iconName, title, description, onclick) =>
  renderButton(
    [renderIcon(iconName), h("span", {}, h("strong", {}, title), " ", h("small", {}, description))],
    onclick,
    { class: "option" },
  );

/**
 * `selectedThing` is the user's current selection. It and `image` may be null.
 * `onCorrected` receives the thing to send with the repeated question, or null for no change.
 */
export function openCorrectionDialog(answer, { image, selectedThing, onCorrected }) {
  const dialog = new Dialog();
  const [topFact] = answer.facts;
  const recognizedThing = answer.seen.find((thing) => thing.score > RECOGNITION_SCORE_THRESHOLD);
  const thing = topFact
    ? { name: topFact.subject, id: topFact.id }
    : (selectedThing ?? recognizedThing);
  // A fact whose source is "taught" holds only the thing's name.
  const facts = answer.facts.filter((fact) => fact.source !== "taught");

  function correctFact() {
    if (!facts.length) return showAddFactForm(dialog, answer, { thing, image, onCorrected });
    if (facts.length === 1) return showEditFactForm(dialog, facts[0], onCorrected);
    const renderChoice = (fact) =>
      renderButton(renderTriple(fact), () => showEditFactForm(dialog, fact, onCorrected), {
        class: "option",
      });
    dialog.showContent("Which fact was wrong?", facts.map(renderChoice));
  }

  const candidates = [selectedThing, ...answer.seen, ...answer.closest];

  function correctThing() {
    if (!image) return showThingPicker(dialog, answer.closest, "Ask again", onCorrected);
    showThingForm(dialog, answer.closest, {
      title: answer.closest.length ? "Which of these is it?" : "What does the photo show?",
      submitLabel: "Teach and ask again",
      placeholder: "One of your things, or a new name",
      note: "The photo is kept in the base as an example of that thing, and of no other.",
      action: (pickedThing) => addReferenceImage(pickedThing, image, candidates),
      onSuccess: onCorrected,
    });
  }

  const noSubjectText = image ? "It recognised nothing here." : "It found no thing.";
  const subjectText = thing ? `It took this for “${thing.name}”.` : noSubjectText;
  const instruction = image ? "Say what the photo shows." : "Say which one you mean.";
  dialog.showContent(
    "What was wrong?",
    renderOptionButton("things", "The thing", `${subjectText} ${instruction}`, correctThing),
    renderOptionButton(
      "facts",
      "The fact",
      facts.length ? "Change what the base says." : "Add what it should know.",
      correctFact,
    ),
  );
}

function showEditFactForm(dialog, oldFact, onCorrected) {
  const { fields, readFact } = createFactFields(oldFact);
  const action = ({ isConfirmed }) =>
    oldFact.editable
      ? replaceFact(oldFact, readFact(), isConfirmed)
      : addFact(readFact(), isConfirmed);
  const readOnlyWarning =
    `The old fact is from ${formatSource(oldFact)}, which cannot be edited here. ` +
    "Yours is added beside it, and the old one may still be given.";
  dialog.showForm(
    "Correct the fact",
    { ...FACT_FORM_LABELS, action, onSuccess: () => onCorrected(null) },
    !oldFact.editable && h("p", { class: "warning" }, readOnlyWarning),
    fields,
  );
}

function showAddFactForm(dialog, answer, { thing, image, onCorrected }) {
  const relations = answer.considered.map((fact) => fact.relation);
  // Depends on the server's format: `answer.reason` names a relation in single quotes.
  const relation = relations.find((name) => answer.reason.includes(`'${name}'`));
  const initialValues = { subject: thing?.name, id: thing?.id, relation };
  const { fields, readFact, subjectInput } = createFactFields(initialValues, relations);
  // A fact is used only if its subject is recognised, so a new subject needs a reference image.
  const addImageCheckbox = h("input", { type: "checkbox", checked: !thing });
  subjectInput.addEventListener("input", () => (addImageCheckbox.checked = true), { once: true });

  async function saveFact({ isConfirmed }) {
    const fact = readFact();
    const extraRequests =
      image && addImageCheckbox.checked
        ? [buildAddImagesRequest(fact.id || fact.subject, image)]
        : [];
    const response = await addFact(fact, isConfirmed, ...extraRequests);
    if (response.thing) return toSelectedThing(response.thing);
    return { name: response.fact.subject, id: response.fact.id };
  }

  dialog.showForm(
    "Add the fact",
    { ...FACT_FORM_LABELS, action: saveFact, onSuccess: onCorrected },
    h("p", { class: "muted" }, `The fact that answers “${answer.question}”`),
    fields,
    image &&
      h(
        "label",
        { class: "checkbox-field" },
        addImageCheckbox,
        "Also keep this photo as an example of the thing",
      ),
  );
}

function showThingPicker(dialog, nearestThings, submitLabel, onSuccess) {
  const title = "Which thing do you mean?";
  showThingForm(dialog, nearestThings, { title, submitLabel, action: (thing) => thing, onSuccess });
}

/** `onSelect` receives `{name, id}`. Nothing is saved. */
export const openThingPicker = (onSelect, nearestThings = []) =>
  showThingPicker(new Dialog(), nearestThings, "Choose", onSelect);
