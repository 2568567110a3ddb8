// The panel that lists the slowest requests and the failed ones.

import { h } from './dom.js';
import { clock, plural, span } from './format.js';
import { pill } from './parts.js';
import { took } from './requests.js';

export function requestLists(requests, chosen, onChoose, onClose) {
  const item = (request, badge) => h('button.request', { 'aria-pressed': String(request === chosen), onclick: () => onChoose(request) },
    h('span.name', h('strong', request.first.operation), ' ', request.first.object),
    badge,
    h('span.muted', `${clock(request.first.at)}, ${plural(request.steps.length + request.dropped, 'step')}`));
  const list = (id, title, items, none) => h('section', { id }, h('h3', title), items.length ? items : h('p.muted', none));
  const { slowest, failed } = requests.lists();
  return h('aside.card', { id: 'requests' },
    h('header', h('h2', 'Recent requests'), h('button.close', { 'aria-label': 'Close', onclick: onClose }, '×')),
    h('div.body.stack',
      list('failed', 'Failed', failed.map(r => item(r, pill(r.failure.code, 'bad'))), 'No step has been seen to fail.'),
      list('slowest', 'Slowest, by their longest step', slowest.map(r => item(r, pill(span(took(r.longest))))), 'No step has been seen.')));
}
