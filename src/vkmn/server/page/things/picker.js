// A dialog step that selects a thing by search, or takes a new name.

import { sendRequest } from "../shared/api.js";
import { h, makeRestartable, renderError, setChildren } from "../shared/dom.js";
import { renderField, renderTextInput } from "../shared/forms.js";
import { isSameThing, renderTileContent } from "../shared/things.js";

const MAX_SEARCH_RESULTS = 8;
const SEARCH_LIMIT = 200;

/** `action` receives the selected thing, or `{name}` for free text, and the submission. */
export function showThingForm(dialog, nearestThings, options) {
  const { title, note, action, excludedId, placeholder = "One of your things" } = options;
  const nameInput = renderTextInput("", { placeholder });
  let listedThings = [];
  const radioGroup = h("div", {
    class: "tiles compact hide-empty",
    role: "radiogroup",
    "aria-label": "Things",
  });

  function showThings(things) {
    listedThings = [];
    setChildren(radioGroup);
    appendThings(things);
  }

  function appendThings(things) {
    const renderChoice = (thing) => {
      const onchange = () => (nameInput.value = thing.id || thing.name);
      return h(
        "label",
        { class: "tile" },
        h("input", { type: "radio", name: "thing", onchange }),
        renderTileContent(thing),
      );
    };
    listedThings.push(...things);
    radioGroup.append(...things.map(renderChoice));
  }

  const searchThings = makeRestartable(async (signal) => {
    const searchText = nameInput.value.trim();
    const firstThings = searchText ? [] : nearestThings;
    if (firstThings.length) showThings(firstThings);
    try {
      const { items } = await sendRequest("GET", "/things", {
        query: { q: searchText, subjects: true, limit: SEARCH_LIMIT },
        signal,
      });
      // `nearestThings` ranks the things with images, so those without any are appended.
      const otherThings = items
        .map((thing) => ({ ...thing, name: thing.names[0] }))
        .filter((thing) => thing.id !== excludedId)
        .filter((thing) => !(firstThings.length && thing.photos.length))
        .filter((thing) => !firstThings.some((other) => isSameThing(thing, other)))
        .slice(0, MAX_SEARCH_RESULTS);
      if (firstThings.length) appendThings(otherThings);
      else showThings(otherThings);
    } catch (error) {
      if (!signal.aborted) setChildren(radioGroup, renderError(error));
    }
  });

  function getSelection() {
    const text = nameInput.value.trim();
    return listedThings.find(({ id }) => id && id === text) ?? { name: text };
  }

  nameInput.addEventListener("input", () => searchThings());
  searchThings();
  dialog.showForm(
    title,
    { ...options, action: (submission) => action(getSelection(), submission) },
    renderField("Name or id", nameInput),
    radioGroup,
    note && h("p", { class: "muted" }, note),
  );
}
