// Pieces that several views use.

import { h } from './dom.js';
import { splitName } from './format.js';
import { executableNamed, href, state } from './state.js';

export const empty = (title, ...advice) => h('div.empty', h('h2', title), h('p', advice));
export const heading = (title, subtitle, ...tools) => h('header.heading', h('div', h('h1', title), h('p', subtitle)), h('div.tools', tools));
export const alarm = (...text) => h('div.alarm', { role: 'alert' }, text);
export const pill = (text, tone = '') => h('span.pill', { class: tone }, text);
export const tile = (label, value, tone) => h('div.tile', { class: tone }, h('span', label), h('strong', value));

// A column whose title starts with # holds numbers. In a narrow card the rows wrap, and each
// cell shows its column's title.
export function table(titles, rows) {
  const kind = i => ({ class: titles[i].startsWith('#') && 'number' });
  const names = titles.map(title => title.replace('#', ''));
  return h('div.scroll.wrapping', h('table',
    h('thead', h('tr', names.map((name, i) => h('th', kind(i), name)))),
    h('tbody', rows.map(cells => h('tr', cells.map((cell, i) => h('td', { ...kind(i), 'data-title': names[i] }, cell)))))));
}

// sortingHeader heads a column that a table can be sorted by. choose makes the handler that applies a
// new order. Numbers are first sorted with the largest on top.
export function sortingHeader({ title, sort, number }, order, choose) {
  const chosen = order.sort === sort;
  const next = { sort, descending: chosen ? !order.descending : !!number };
  return h('th', { class: number && 'number', 'aria-sort': chosen && (order.descending ? 'descending' : 'ascending') },
    h('button', { 'data-sort': sort, onclick: choose(next) }, title));
}

// deadLetterCounts gives the counts by code for every view that shows any. They include those of
// dead executables, whose letters are still listed.
export function deadLetterCounts() {
  const byCode = new Map();
  for (const [code, n] of state.executables.flatMap(e => Object.entries(e.dead_letter_counts ?? {}))) byCode.set(code, (byCode.get(code) ?? 0) + n);
  return byCode;
}

export const deadLetterTotal = () => [...deadLetterCounts().values()].reduce((sum, n) => sum + n, 0);

// party links a name such as counter@alpha to its page, if it has one.
export function party(full) {
  const [name, host] = splitName(full);
  if (executableNamed(host)) return h('a', { href: href('executable', host, name) }, full);
  return executableNamed(name) && !host ? h('a', { href: href('executable', name) }, full) : full;
}

export const arrowheads = (...tones) => h('defs', tones.map(tone =>
  h('marker', { id: `head-${tone}`, viewBox: '0 0 10 10', refX: 9, refY: 5, markerWidth: 9, markerHeight: 9, markerUnits: 'userSpaceOnUse', orient: 'auto' },
    h('path.head', { class: tone, d: 'M0 1 10 5 0 9z' }))));

// kqml colours the keywords and strings of a text.
export const kqml = text => h('pre.kqml', (text.length > 100_000 ? [text] : text.split(/("(?:[^"\\]|\\[^])*"|(?<=[\s(]):[^\s()"]+)/)).map((part, i) =>
  (i % 2 ? h('span', { class: part[0] === ':' ? 'keyword' : 'string' }, part) : part)));
