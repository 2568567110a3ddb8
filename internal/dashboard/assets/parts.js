// Pieces that several views use.

import { h } from './dom.js';
import { splitName } from './format.js';
import { executableNamed, href } from './state.js';

export const empty = (title, ...advice) => h('div.empty', h('h2', title), h('p', advice));
export const heading = (title, subtitle, ...tools) => h('header.heading', h('div', h('h1', title), h('p', subtitle)), h('div.tools', tools));
export const alarm = (...text) => h('div.alarm', { role: 'alert' }, text);
export const pill = (text, tone = '') => h('span.pill', { class: tone }, text);
export const tile = (label, value, tone) => h('div.tile', { class: tone }, h('span', label), h('strong', value));

// A column whose title starts with # holds numbers.
export function table(titles, rows) {
  const kind = i => ({ class: titles[i].startsWith('#') && 'number' });
  return h('div.scroll', h('table',
    h('thead', h('tr', titles.map((title, i) => h('th', kind(i), title.replace('#', ''))))),
    h('tbody', rows.map(cells => h('tr', cells.map((cell, i) => h('td', kind(i), cell)))))));
}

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
