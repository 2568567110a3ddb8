// One gesture does a thing once. Within an element that has the props of `once`, the second click of a
// double click does nothing, and neither does an Enter key that is held down. It is not enough to wait
// for the answer, as that often comes between the two clicks.

export const once = { 'data-once': true };

function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

const isGuarded = event => event.target.closest?.('[data-once]');

addEventListener('click', event => {
  const isRepeat = event.detail > 1 && event.target.closest?.('button');
  if (isRepeat && isGuarded(event)) ignore(event);
}, { capture: true });

addEventListener('keydown', event => {
  const addsLine = event.shiftKey && event.target.matches?.('textarea');
  const isRepeat = event.repeat && event.key === 'Enter' && !addsLine;
  if (isRepeat && isGuarded(event)) ignore(event);
}, { capture: true });

// submitOnEnter makes Enter in a textarea submit its form. Shift and Enter still add a line.
export function submitOnEnter(event) {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
