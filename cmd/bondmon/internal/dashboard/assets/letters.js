// Dead letters.

import { h } from './dom.js';
import { clock, count } from './format.js';
import { Polled, change } from './state.js';
import { deadLetterCounts, empty, heading, kqml, party, pill, table, tile } from './parts.js';

const letters = new Polled(1000);
let filter = '';

const totals = () => [...deadLetterCounts()].sort().map(([code, n]) => tile(code, count(n)));

export function draw() {
  const all = letters.read('', { op: 'letters' }).result ?? [];
  const shown = all.filter(l => [l.executable, l.receiver, l.code, l.reason, l.message].join(' ').toLowerCase().includes(filter.toLowerCase()));
  return [
    heading('Dead letters', 'The latest messages that reached no handler and no slot.',
      h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', 'data-search': true, value: filter, oninput: change(event => { filter = event.target.value; }) })),
    h('div.tiles', totals()),
    h('section.card', shown.length
      ? table(['Time', 'Executable', 'For', 'Cause', 'Why, and the message'], shown.map(l =>
        [h('code.muted', clock(l.at)), party(l.executable), h('div.receiver', l.receiver), pill(l.code, 'warn'), h('div.prose', l.reason, l.message && kqml(l.message))]))
      : all.length ? empty('None matches the filter') : empty('No dead letters', 'Every message so far has found its receiver.')),
  ];
}
