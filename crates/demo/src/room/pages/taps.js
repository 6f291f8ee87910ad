// Keeps a double tap or a double click from doing a second thing. Only a stepper, such as the
// rate's +, takes every tap.
//
// The second tap is known by its place as well as by its button, because the first may have put
// another control under the finger, such as the "Remove" of a dialog.

/** The slowest double click that systems accept by default. */
const DOUBLE_TAP_MS = 500;
/** How far a finger strays between two taps. */
const DOUBLE_TAP_PIXELS = 24;

/** The last tap that pressed a button. @type {MouseEvent | null} */
let lastTap = null;
/** @type {Element | null} */
let lastButton = null;

/** @type {(tap: Event) => Element | null} */
const buttonOf = ({ target }) => (target instanceof Element ? target.closest("button") : null);

/** @param {MouseEvent} tap */
function isSecondTap(tap) {
  const button = buttonOf(tap);
  if (button === lastButton && button?.matches(".stepper")) return false;
  // The system counts a run of clicks, however slow or long. On one button a run may be meant, as
  // when someone works through their pile.
  if (button && button !== lastButton && tap.detail > 1) return true;
  if (!lastTap || tap.timeStamp - lastTap.timeStamp >= DOUBLE_TAP_MS) return false;
  const distance = Math.hypot(tap.clientX - lastTap.clientX, tap.clientY - lastTap.clientY);
  // A click that a key has made has a `detail` of 0, and no place.
  const isNear = tap.detail > 0 && lastTap.detail > 0 && distance < DOUBLE_TAP_PIXELS;
  return isNear || button === lastButton;
}

/** @param {MouseEvent} tap */
function screenTap(tap) {
  if (isSecondTap(tap)) {
    tap.preventDefault();
    tap.stopPropagation();
  } else if (tap.type === "click" && buttonOf(tap)) {
    [lastTap, lastButton] = [tap, buttonOf(tap)];
  }
}

// These run before any control's own handler. A press that got through would move the focus.
addEventListener("mousedown", screenTap, { capture: true });
addEventListener("click", screenTap, { capture: true });
addEventListener("keydown", (press) => {
  if (press.repeat && press.key === "Enter") press.preventDefault();
});
