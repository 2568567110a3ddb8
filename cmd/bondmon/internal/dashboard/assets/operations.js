// The rate, errors and latency of each operation.

import { h } from './dom.js';
import { count, decimal, span } from './format.js';
import { Polled, change } from './state.js';
import { empty, heading, party, pill, sortingHeader } from './parts.js';

const limit = 200;

const perSecond = n => (n ? `${decimal(n)}/s` : '–');

// Each column is sorted by the field of a row that it names.
const columns = [
  { title: 'Executable', sort: 'executable', cell: o => party(o.executable) },
  { title: 'Kind', sort: 'kind', cell: o => o.kind },
  { title: 'Operation', sort: 'operation', cell: o => [o.operation, ' ', h('span.muted', o.subprotocol)] },
  { title: 'Rate', sort: 'rate', number: true, cell: o => perSecond(o.rate) },
  { title: 'Error rate', sort: 'error_rate', number: true, cell: o => (o.error_rate ? pill(perSecond(o.error_rate), 'bad') : '–') },
  { title: 'Median', sort: 'median_ns', number: true, cell: o => span(o.median_ns) },
  { title: '99th percentile', sort: 'p99_ns', number: true, cell: o => span(o.p99_ns) },
  { title: 'Messages', sort: 'count', number: true, cell: o => count(o.count) },
  { title: 'Errors', sort: 'errors', number: true, cell: o => (o.errors ? count(o.errors) : '–') },
];

const operations = new Polled(1000);
let order = { sort: 'rate', descending: true };
let filter = '';

const fullName = o => [o.executable, o.kind, o.operation, o.subprotocol].join(' ').toLowerCase();

function passesFilter(o) {
  const name = fullName(o);
  return filter.toLowerCase().split(' ').every(word => name.includes(word));
}

function compare(a, b) {
  const first = a[order.sort];
  const second = b[order.sort];
  const ascending = typeof first === 'number' ? first - second : first.localeCompare(second);
  return (order.descending ? -ascending : ascending) || fullName(a).localeCompare(fullName(b));
}

const header = column => sortingHeader(column, order, next => change(() => { order = next; }));
const row = o => h('tr', columns.map(({ cell, number }) => h('td', { class: number && 'number' }, cell(o))));

function nothingToShow(result, error) {
  if (!result) return empty(error ? 'No operations to show' : 'Loading…', error);
  if (result.total > 0) return empty('None matches the filter');
  return empty('No operations yet', 'Each one is listed once an object has dealt with a message for it.');
}

export function draw() {
  const { result, error } = operations.read('', { op: 'operations' });
  const shown = (result?.rows ?? []).filter(passesFilter).sort(compare).slice(0, limit);
  const isPartial = result && shown.length < result.total;
  return [
    heading('Operations', 'Rates and latencies cover the last 30 s. Latency is the time from arrival to answer.',
      h('span.muted', isPartial && `${count(shown.length)} of ${count(result.total)}`),
      h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', 'data-search': true, value: filter, oninput: change(event => { filter = event.target.value; }) })),
    h('section.card', { id: 'operations' }, shown.length
      ? h('div.scroll', h('table', h('thead', h('tr', columns.map(header))), h('tbody', shown.map(row))))
      : nothingToShow(result, error)),
    h('div', { id: 'missing' }, result?.missing.map(m => h('p.muted', party(m.executable), ` is left out: ${m.error}`))),
  ];
}
