// Discards the second click of a double click, on every control. By then the first click may have
// removed a row or closed a dialog, so that the second would activate a different control.

const DOUBLE_TAP_MS = 400;
const DOUBLE_TAP_PIXELS = 16;
const CONTROL_SELECTOR = "a, button, label, summary, [role=button]";
let lastPointerDown, isDoubleTap;

function discardEvent(event) {
  if (!event.target.closest?.(CONTROL_SELECTOR)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

// Safari on iOS does not count taps in `detail`.
function detectDoubleTap(event) {
  const previous = lastPointerDown;
  lastPointerDown = event;
  isDoubleTap =
    event.pointerType === "touch" &&
    event.timeStamp - previous?.timeStamp < DOUBLE_TAP_MS &&
    Math.hypot(event.x - previous.x, event.y - previous.y) < DOUBLE_TAP_PIXELS;
}

// `detail` is 0 for a click from the keyboard or a script.
const isRepeatedClick = ({ detail }) => detail > 1 || (detail === 1 && isDoubleTap);
const isHeldEnterKey = ({ key, repeat, target }) =>
  key === "Enter" && repeat && !target.matches("textarea");

addEventListener("pointerdown", detectDoubleTap, true);
addEventListener("click", (event) => isRepeatedClick(event) && discardEvent(event), true);
addEventListener("keydown", (event) => isHeldEnterKey(event) && discardEvent(event), true);
