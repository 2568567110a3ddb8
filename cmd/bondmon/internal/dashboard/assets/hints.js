// Advice on how to write a value, which is shown beside its field.

const quoting = 'Text goes in double quotes.';

const hintsByType = new Map([
  ['string', 'Taken as typed, so it needs no quotes.'],
  ['bytes', 'In base64.'],
  ['duration', 'Such as 1m30s.'],
  ['time', 'Such as 2026-03-02T16:19:07Z.'],
  ['any', `One KQML value. ${quoting}`],
  ['message', `A KQML message. ${quoting}`],
  ['pattern', `A KQML pattern. ${quoting}`],
]);

const shapes = new Map([['list', '(item item …)'], ['map', '((key value) …)'], ['record', '(:name value …)']]);

// typeHint takes an argument's type, such as (list string). A number or a symbol needs no hint.
export function typeHint(type) {
  const [head, ...parts] = type.split(/[\s()]+/).filter(Boolean);
  if (!shapes.has(head)) return hintsByType.get(head);
  const mayHoldText = parts.some(part => hintsByType.has(part));
  return `Written as ${shapes.get(head)}. ${mayHoldText ? quoting : ''}`;
}

// propertyHint goes by the present value, as an inspection does not give a property's type.
export function propertyHint({ value, redacted }) {
  if (redacted) return `What is hidden cannot be kept, so write the whole new value, with its secrets. ${quoting}`;
  if (value.startsWith('"')) return quoting;
  if (/^[-+]?\.?\d/.test(value)) return 'A number.';
  if (value === 'true' || value === 'false') return 'Either true or false.';
  return hintsByType.get('any');
}
