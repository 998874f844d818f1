// Labels, URLs, thumbnails and requests for things.

import { sendRequest } from "./api.js";
import { h } from "./dom.js";

/** Appends `id`, which distinguishes things that have the same `name`. */
export const renderThingName = (name, id) => [
  name,
  id && id !== name && [" ", h("small", { class: "id" }, id)],
];

export const formatThingName = ({ name, id }) => (id && id !== name ? `${name} ${id}` : name);

export const isSameThing = (thing, other) =>
  Boolean(other) && (thing.id || thing.name) === (other.id || other.name);

export const getThingUrl = (nameOrId) => `#thing=${encodeURIComponent(nameOrId)}`;

/** Shows the initial of `name` as a placeholder until `blobPromise` resolves to the image. */
export function renderThumbnail(name, blobPromise, alt = "") {
  const thumbnail = h("span", { class: "thumbnail", "data-initial": [...name][0] });
  const onload = ({ target }) => URL.revokeObjectURL(target.src);
  blobPromise?.then(
    (blob) => thumbnail.append(h("img", { src: URL.createObjectURL(blob), alt, onload })),
    (error) => (thumbnail.title = error.message),
  );
  return thumbnail;
}

/** Fetches the image as a Blob, since an `img` element cannot send an Authorization header. */
export const renderReferenceImage = (name, digest, alt) =>
  renderThumbnail(name, digest ? sendRequest("GET", `/photos/${digest}`) : null, alt);

/** Uses the reference image most similar to the query image (`photo`), or else the first. */
export const renderThingThumbnail = ({ name, photo: nearestDigest, photos: digests }) =>
  renderReferenceImage(name, nearestDigest || digests?.[0]);

/** Returns the children of a `.tile` link, button or label for `thing`. */
export const renderTileContent = (thing, caption) => [
  renderThingThumbnail(thing),
  h("span", { class: "tile-name" }, renderThingName(thing.name, thing.id)),
  caption && h("small", { class: "muted" }, caption),
];

/** Returns `sendRequest` arguments. An empty `matchMode` leaves the thing's mode unchanged. */
export const buildAddImagesRequest = (id, images, matchMode = "", isNew = false) => [
  "POST",
  "/thing/photos",
  { form: { id, photos: images, new: isNew, ...(matchMode && { match_mode: matchMode }) } },
];
