// The object table. The executable filters, sorts and pages it.

import { h } from './dom.js';
import { bytes, count, span } from './format.js';
import { Polled, change, go, href, redraw } from './state.js';
import { empty, sortingHeader } from './parts.js';

const limit = 15;
const columns = [
  { title: 'Name', sort: 'name' },
  { title: 'Kind', sort: 'kind', cell: o => o.kind },
  { title: 'Handled', sort: 'handled', number: true, cell: o => count(o.handled) },
  { title: 'Time', sort: 'handler-time', number: true, cell: o => span(o.handler_time_ns) },
  { title: 'Queued', sort: 'queued', number: true, cell: o => (o.queued ? bytes(o.queued) : '–') },
  { title: 'Take-overs', sort: 'take-overs', number: true, cell: o => (o.take_overs ? count(o.take_overs) : '–') },
];

const objects = new Polled(1500);
let query;
let queried; // the executable that it is for

const amend = edit => change(event => { query = { ...query, offset: 0, ...edit(event) }; });

const header = column => sortingHeader(column, query, order => amend(() => order));

const row = (e, o, selected) => h('tr.choice', { class: o.name.toLowerCase() === selected?.toLowerCase() && 'selected', onclick: () => go('executable', e.name, o.name) },
  columns.map(({ cell, number }) => h('td', { class: number && 'number' }, cell ? cell(o) : h('a', { href: href('executable', e.name, o.name) }, o.name))));

// stayWithin turns back to the last page if the objects of this one have gone.
function stayWithin(total) {
  const lastOffset = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  if (query.offset <= lastOffset) return;
  query = { ...query, offset: lastOffset };
  redraw();
}

export function objectTable(e, selected) {
  if (queried !== e.name) [queried, query] = [e.name, { match: '', sort: 'name', descending: false, offset: 0, limit }];
  const { result, error } = objects.read(e.name, { op: 'objects', executable: e.name, query });
  const total = result?.total ?? 0;
  const items = result?.items ?? [];
  if (result) stayWithin(total);
  const isLoaded = result && (items.length > 0 || total === 0);
  const turn = (label, offset, disabled) => h('button', { 'aria-label': label, disabled, onclick: amend(() => ({ offset })) }, label === 'Next page' ? '›' : '‹');
  return h('section.card', { id: 'objects' },
    h('header', h('h2', 'Objects'), h('div.tools',
      h('input', { type: 'search', placeholder: 'Name or kind', 'aria-label': 'Search objects', 'data-search': true, value: query.match, oninput: amend(event => ({ match: event.target.value })) }),
      h('span.muted', items.length ? `${count(query.offset + 1)}–${count(query.offset + items.length)} of ${count(total)}` : ''),
      turn('Previous page', Math.max(0, query.offset - limit), query.offset === 0), turn('Next page', query.offset + limit, query.offset + limit >= total))),
    h('div.scroll', h('table', h('thead', h('tr', columns.map(header))), h('tbody', items.map(o => row(e, o, selected))))),
    items.length === 0 && (isLoaded ? empty('No objects here', query.match && `No name or kind holds “${query.match}”.`) : empty(error ? 'No objects to show' : 'Loading…', error)));
}
