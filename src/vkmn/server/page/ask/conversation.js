// The question form and the answer cards, newest first, for one image or for no image.

import { sendRequest } from "../shared/api.js";
import {
  announceText,
  h,
  renderButton,
  renderError,
  renderLoading,
  setChildren,
} from "../shared/dom.js";
import { showErrorToast } from "../shared/edits.js";
import { renderTextInput } from "../shared/forms.js";
import { renderIcon, renderIconButton } from "../shared/icons.js";
import { isSameThing, renderThingName } from "../shared/things.js";
import { formatAnnouncement, renderAnswer } from "./answer.js";
import { getLocatedThings, renderThingBoxes, renderWordBoxes } from "./boxes.js";
import { renderCandidates } from "./candidates.js";
import { addReferenceImage, openCorrectionDialog, openThingPicker } from "./correction.js";

const MAX_SUGGESTIONS = 3;
// Oldest first. Asked questions supersede the defaults, since users repeat them across images.
const questionHistory = new Set(["Tell me about this", "What is it used for?", "What is this?"]);

/** Pass null for `image` and `imageViewer` to query the knowledge base only. */
export function createConversation(image, imageViewer) {
  const questionInput = renderTextInput("", {
    "aria-label": "Question",
    placeholder: image ? "Ask about this photo" : "Ask about your facts",
    enterkeyhint: "send",
  });
  const selectionBar = h("div", { class: "row hide-empty" });
  const answerList = h("div", { class: "stack" });
  const renderSuggestion = (question) =>
    renderButton(question, () => askQuestion(question).focus(), { class: "chip" });
  const recentQuestions = [...questionHistory].slice(-MAX_SUGGESTIONS).reverse();
  const suggestionList = h(
    "div",
    { class: "row hide-empty" },
    image && recentQuestions.map(renderSuggestion),
  );
  let selectedThing = null; // The user's override of the recognised thing.
  // The server skips recognition for `selectedThing`, so cache the last results for switching back.
  let lastCandidates = [];
  let locatedThings = [];
  let ocrWords = [];
  let selectForLatestQuestion;

  function drawBoxes() {
    if (!imageViewer) return;
    const thingBoxes = renderThingBoxes(locatedThings, selectedThing, (thing) =>
      selectForLatestQuestion(thing),
    );
    setChildren(imageViewer.boxLayer, thingBoxes, renderWordBoxes(ocrWords));
  }

  function updateRecognition(answer, hasRequestedThing) {
    if (!hasRequestedThing && answer.closest.length) lastCandidates = answer.closest;
    if (!hasRequestedThing && (answer.seen.length || answer.closest.length)) {
      locatedThings = getLocatedThings(answer);
    }
    ocrWords = answer.words ?? [];
    drawBoxes();
  }

  /** If the user then adds `image` to `thing`, it is removed from `misrecognizedThing`. */
  function selectThing(thing, misrecognizedThing) {
    selectedThing = thing;
    drawBoxes();
    const clearSelection = () => {
      selectThing(null);
      questionInput.focus();
    };
    const addImage = () =>
      addReferenceImage(thing, image, [misrecognizedThing]).then(clearSelection, showErrorToast);
    const openPicker = () =>
      openThingPicker((pickedThing) => {
        selectThing(pickedThing);
        questionInput.focus();
      });
    setChildren(
      selectionBar,
      !thing &&
        !image &&
        renderButton([renderIcon("things"), "Choose a thing"], openPicker, { class: "small" }),
      thing && [
        h("span", { class: "muted" }, "Asking about"),
        h(
          "span",
          { class: "chip" },
          renderThingName(thing.name, thing.id),
          renderIconButton("close", "Let it decide", clearSelection),
        ),
        image &&
          !thing.hasQueryImage &&
          renderButton("Teach it this photo", addImage, { class: "borderless small edit-only" }),
      ],
    );
  }

  /** Returns the card synchronously, and populates it when the response arrives. */
  function askQuestion(question) {
    const heading = h("h2", { dir: "auto" }, question);
    const card = h("article", { class: "answer card", tabindex: -1, "aria-label": question });
    const askAgain = () => {
      card.classList.add("superseded");
      askQuestion(question).focus();
    };
    const askAboutThing = (thing, misrecognizedThing) => {
      selectThing(thing, misrecognizedThing);
      askAgain();
    };
    // Recognition can miss the corrected thing, which would repeat the old answer.
    const onCorrected = (thing) => (thing ? askAboutThing(thing) : askAgain());

    async function loadAnswer() {
      setChildren(
        card,
        heading,
        renderLoading(`Looking at ${image ? "the photo and " : ""}the facts…`),
      );
      const requestedThing = selectedThing; // `selectedThing` can change during the request.
      try {
        const form = {
          ...(image && { image }),
          question,
          explain: true,
          thing: requestedThing?.id || requestedThing?.name || "",
        };
        const answer = await sendRequest("POST", "/ask", { form });
        const onCorrect = () => openCorrectionDialog(answer, { image, selectedThing, onCorrected });
        card.dataset.basis = answer.basis;
        if (card === answerList.firstChild) updateRecognition(answer, Boolean(requestedThing));
        const wasCandidate = lastCandidates.some((thing) => isSameThing(thing, requestedThing));
        const candidateList = renderCandidates(answer, {
          candidates: wasCandidate ? lastCandidates : answer.closest,
          requestedThing,
          onSelect: askAboutThing,
        });
        const renderHeatmapToggle = imageViewer?.renderHeatmapToggle;
        setChildren(
          card,
          heading,
          renderAnswer(answer, {
            renderHeatmapToggle,
            candidateList,
            onCorrect,
            onAskAgain: askAgain,
          }),
        );
        if (card.isConnected) announceText(formatAnnouncement(answer));
      } catch (error) {
        const onRetry = () => {
          card.focus();
          loadAnswer();
        };
        setChildren(card, heading, renderError(error, onRetry));
      }
    }

    if (image) {
      questionHistory.delete(question);
      questionHistory.add(question);
    }
    selectForLatestQuestion = askAboutThing;
    ocrWords = [];
    drawBoxes();
    suggestionList.remove();
    answerList.prepend(card);
    loadAnswer();
    return card;
  }

  function handleSubmit(event) {
    event.preventDefault();
    if (questionInput.value.trim()) {
      askQuestion(questionInput.value.trim()).scrollIntoView({ block: "nearest" });
    }
    questionInput.value = "";
  }

  const form = h(
    "form",
    { class: "question-form", onsubmit: handleSubmit },
    questionInput,
    h("button", { class: "primary" }, "Ask"),
  );
  selectThing(null);
  const element = h("div", { class: "stack" }, form, selectionBar, suggestionList, answerList);
  return { element, questionInput, selectThing };
}
