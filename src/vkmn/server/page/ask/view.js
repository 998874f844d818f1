// The Ask view: image selection, then a conversation with or without an image.

import { eventBus, sendRequest } from "../shared/api.js";
import {
  announceText,
  h,
  makeRestartable,
  renderButton,
  renderError,
  renderLoading,
  setChildren,
} from "../shared/dom.js";
import { renderIcon } from "../shared/icons.js";
import {
  IMAGE_FILE_TYPES,
  readIntoMemory,
  registerFileHandler,
  renderCameraButton,
  renderFileButton,
} from "../shared/uploads.js";
import { createConversation } from "./conversation.js";
import { createImageViewer } from "./image-viewer.js";

const ONBOARDING_STEPS = [
  ["Give it your facts", "A spreadsheet will do.", "#files", "Upload one"],
  ["Show it your things", "Photos tell look-alikes apart.", "#things", "Teach one"],
  ["Put it right", "An edit counts in the next answer.", "#facts", "See the facts"],
];

const renderStep = ([title, description, href, linkText]) =>
  h(
    "li",
    {},
    h("h2", {}, title),
    h("p", { class: "muted" }, description, " ", h("a", { href }, linkText)),
  );

export function createAskView() {
  const statusContainer = h("div", { class: "hide-empty" });
  const element = h("section");
  let previewUrl;

  /** `file` is a Blob or a promise of one. On error, the previous conversation is kept. */
  const loadImage = makeRestartable(async (signal, file) => {
    setChildren(statusContainer, renderLoading("Reading the photo…"));
    try {
      const image = await readIntoMemory(await file);
      const previewBlob = await sendRequest("POST", "/preview", { form: { image }, signal });
      URL.revokeObjectURL(previewUrl);
      previewUrl = URL.createObjectURL(previewBlob);
      setChildren(statusContainer);
      showImage(image);
    } catch (error) {
      if (!signal.aborted) setChildren(statusContainer, renderError(error));
    }
  });
  const handleFiles = ([file]) => loadImage(file);
  const renderImageButton = (label, className) =>
    renderFileButton([renderIcon("image"), label], handleFiles, {
      accept: IMAGE_FILE_TYPES,
      className,
    });

  function showImage(image) {
    const imageViewer = createImageViewer(previewUrl);
    const conversation = createConversation(image, imageViewer);
    const toolbar = h(
      "div",
      { class: "row" },
      renderImageButton("Another photo", "small"),
      renderCameraButton(handleFiles, "small"),
      renderNoImageButton("small"),
    );
    const imagePanel = h(
      "div",
      { class: "stack compact" },
      imageViewer.element,
      toolbar,
      statusContainer,
    );
    const heading = h("h1", { class: "visually-hidden", tabindex: -1 }, "Ask about the photo");
    setChildren(
      element,
      heading,
      h("div", { class: "workspace" }, imagePanel, conversation.element),
    );
    conversation.questionInput.focus({ preventScroll: true });
    announceText("The photo is ready.");
  }

  function showWithoutImage(thing) {
    const conversation = createConversation(null, null);
    conversation.selectThing(thing);
    const dropzone = h(
      "div",
      { class: "dropzone" },
      renderIcon("facts"),
      h("p", {}, "With no photo, answers come from your facts alone."),
      h("p", { class: "muted" }, "Name a thing in the question, or choose one."),
      h(
        "div",
        { class: "row" },
        renderImageButton("Choose a photo", "small"),
        renderCameraButton(handleFiles, "small"),
      ),
      statusContainer,
    );
    const heading = h("h1", { class: "visually-hidden", tabindex: -1 }, "Ask about your facts");
    setChildren(element, heading, h("div", { class: "workspace" }, dropzone, conversation.element));
    conversation.questionInput.focus({ preventScroll: true });
  }

  eventBus.addEventListener("ask-about", ({ detail: thing }) => {
    showWithoutImage(thing);
    location.hash = "#ask";
  });
  const renderNoImageButton = (className) =>
    renderButton("Ask with no photo", () => showWithoutImage(null), { class: className });
  const exampleButton = renderButton("Try the example", () =>
    loadImage(sendRequest("GET", "/example")),
  );
  const welcomePanel = h(
    "div",
    { class: "welcome" },
    h("h1", { tabindex: -1 }, "Ask about a photo. ", h("em", {}, "See why.")),
    h(
      "p",
      { class: "subtitle" },
      "Answers come from the picture and from facts that you can read and edit.",
    ),
    h(
      "div",
      { class: "dropzone large" },
      renderIcon("ask"),
      h("p", { class: "pointer-only" }, "Drop a photo anywhere, or paste one"),
      h(
        "div",
        { class: "row" },
        renderImageButton("Choose a photo", "primary"),
        renderCameraButton(handleFiles),
        exampleButton,
        renderNoImageButton(),
      ),
      statusContainer,
    ),
    h("ol", { class: "steps edit-only" }, ONBOARDING_STEPS.map(renderStep)),
  );
  registerFileHandler(element, handleFiles);
  return { title: "Ask", element: setChildren(element, welcomePanel) };
}
