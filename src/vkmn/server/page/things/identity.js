// The dialogs that rename a thing, and merge another one into it.

import { saveEdit } from "../shared/edits.js";
import { Dialog, renderField, renderTextInput } from "../shared/forms.js";
import { getThingUrl } from "../shared/things.js";
import { showThingForm } from "./picker.js";

export const renameThing = (id, oldName, name) =>
  saveEdit(`Renamed “${oldName}” to “${name}”.`, [
    "PUT",
    "/thing/name",
    { json: { id, old: oldName, name } },
  ]);

export function openRenameDialog({ id, names }) {
  const nameInput = renderTextInput(names[0]);
  const action = () => renameThing(id, names[0], nameInput.value);
  // The id changes if it was the name.
  const onSuccess = ({ thing }) => location.replace(getThingUrl(thing.id));
  new Dialog().showForm(
    `Rename ${names[0]}`,
    { submitLabel: "Rename", action, onSuccess },
    renderField("Name", nameInput),
  );
  nameInput.select();
}

export function openMergeDialog({ id, names }) {
  const action = (other, { isConfirmed }) =>
    saveEdit(`Merged “${other.name}” into “${names[0]}”.`, [
      "POST",
      "/thing/merge",
      { json: { id, other: other.id || other.name, confirm: isConfirmed } },
    ]);
  showThingForm(new Dialog(), [], {
    title: `Merge another thing into ${names[0]}`,
    submitLabel: "Merge",
    confirmLabel: "Merge anyway",
    note: `${names[0]} keeps its name and values, and gains the other's names, photos and facts.`,
    excludedId: id,
    action,
  });
}
