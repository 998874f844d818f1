// Forms and requests that add or replace a fact.

import { h } from "../shared/dom.js";
import { saveEdit } from "../shared/edits.js";
import { Dialog, renderField, renderTextInput } from "../shared/forms.js";

export const formatFact = (fact) => `${fact.subject}, ${fact.relation}, ${fact.object}`;

/** Creates the subject, relation and object inputs. Focuses the first empty one, else the last. */
export function createFactFields(initialValues, relations = []) {
  const examples = { subject: "mug", relation: "maker", object: "Amber Pottery" };
  const [subjectInput, relationInput, objectInput] = Object.entries(examples).map(
    ([fieldName, example]) => {
      const placeholder = `such as ${example}`;
      // An `input` element strips newlines, which an imported cell can contain.
      return initialValues[fieldName]?.includes("\n")
        ? h("textarea", { required: true, rows: 3, placeholder }, initialValues[fieldName])
        : renderTextInput(initialValues[fieldName], { placeholder });
    },
  );
  const focusedInput = [subjectInput, relationInput].find((input) => !input.value) ?? objectInput;
  focusedInput.autofocus = true;
  focusedInput.addEventListener("focus", () => focusedInput.select(), { once: true });
  relationInput.setAttribute("list", "relations");
  const relationOptions = [...new Set(relations)].map((value) => h("option", { value }));

  function readFact() {
    const isSameSubject =
      subjectInput.value.trim().toLowerCase() === initialValues.subject?.toLowerCase();
    const id = (isSameSubject && initialValues.id) || "";
    return {
      subject: subjectInput.value,
      relation: relationInput.value,
      object: objectInput.value,
      id,
    };
  }

  const hasId = initialValues.id && initialValues.id !== initialValues.subject;
  const fields = [
    renderField(hasId ? `Thing (${initialValues.id})` : "Thing", subjectInput),
    renderField("Relation", relationInput),
    renderField("Value", objectInput),
    h("datalist", { id: "relations" }, relationOptions),
  ];
  return { fields, readFact, subjectInput };
}

/** Unless `overwrite` is true, these refuse to replace a value that the user has not seen. */
export const addFact = (fact, overwrite, ...extraRequests) =>
  saveEdit(
    `Added “${formatFact(fact)}”.`,
    ["POST", "/facts", { query: { overwrite }, json: fact }],
    ...extraRequests,
  );

export const replaceFact = (oldFact, newFact, overwrite) =>
  saveEdit(`Changed to “${formatFact(newFact)}”.`, [
    "PUT",
    "/facts",
    { query: { overwrite }, json: { old: oldFact, new: newFact } },
  ]);

export function openAddFactDialog(initialValues = {}) {
  const { fields, readFact } = createFactFields(initialValues);
  const action = ({ isConfirmed }) => addFact(readFact(), isConfirmed);
  const options = { submitLabel: "Add", confirmLabel: "Replace it", action };
  new Dialog().showForm("Add a fact", options, fields);
}

export function openEditFactDialog(oldFact) {
  const { fields, readFact } = createFactFields(oldFact);
  const action = ({ isConfirmed }) => replaceFact(oldFact, readFact(), isConfirmed);
  const options = { submitLabel: "Save", confirmLabel: "Replace it", action };
  new Dialog().showForm("Edit the fact", options, fields);
}
