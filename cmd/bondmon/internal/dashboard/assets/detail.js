// The panel for the chosen row of the sequence.

import { h } from './dom.js';
import { entryTime, span } from './format.js';
import { kqml, party } from './parts.js';
import { whyMissing } from './waterfall.js';

// whyUnanswered claims that there was no reply only if the recording would have it.
function whyUnanswered(question, recording) {
  if (question.pattern) return `A reply may have been hidden by the pattern (${question.pattern.note}).`;
  const gap = recording.gapAfter(question);
  if (gap) return `A reply may be among the messages that are missing after this one (${gap.note}).`;
  return 'No reply has been seen.';
}

// conversation leads from a message to the other half of its exchange.
function conversation(e, recording, onSelect) {
  const link = (label, other) => h('div', h('button', { onclick: () => onSelect(other) }, label));
  const parts = [e.question && link('Show the question', e.question)];
  const answeredCopy = e.copies?.find(copy => copy.reply);
  if (e.reply) {
    parts.push(link('Show the reply', e.reply));
  } else if (answeredCopy) {
    parts.push(h('p.muted', `This request was routed, and the copy that went to ${answeredCopy.to} was answered.`));
    parts.push(link('Show that reply', answeredCopy.reply));
  } else if (e.asks) {
    parts.push(h('p.muted', whyUnanswered(e, recording)));
  }
  return parts;
}

// whyNoSteps is for a message that has no waterfall.
function whyNoSteps(e, recording) {
  const reasons = whyMissing(recording, e.at);
  if (reasons.length) return `No step of this message has been seen, but steps may be missing (${reasons.join('; ')}).`;
  if (!e.handled_by) return 'This message was traced without its steps.';
  return 'No step of this message has been seen. Its handler has not ended, or no traced object has handled it as part of a request.';
}

export function detail(e, recording, onSelect, onClose) {
  const took = e.took_ns ?? e.reply?.took_ns;
  const facts = [
    ['From', e.from && party(e.from)],
    ['To', e.to && party(e.to)],
    ['At', entryTime(e)],
    ['Answered in', took && span(took)],
  ];
  return h('aside.card', { id: 'detail' },
    h('header', h('h2', e.verb ?? 'Note'), h('button.close', { 'aria-label': 'Close', onclick: onClose }, '×')),
    h('div.body.stack',
      h('dl', facts.filter(([, value]) => value).map(([name, value]) => [h('dt', name), h('dd', value)])),
      e.message ? kqml(e.pretty ?? e.message) : h('p', e.note),
      conversation(e, recording, onSelect),
      e.message && !recording.requests.of(e) && h('p.muted', { id: 'no-steps' }, whyNoSteps(e, recording))));
}
