// The objects of a family, passive ones too. The directory lists and pages them.

import { h } from './dom.js';
import { count } from './format.js';
import { Polled, change, executableNamed, go, href, state } from './state.js';
import { empty, heading, party, tile } from './parts.js';
import { forgetPending, pending } from './pending.js';

const listing = new Polled(3000);
let from = '';
let cursors = []; // the last name of each page before this one

// The chosen object is no part of the address, and is dropped once it is not listed, because a
// question to one that does not exist would make it.
let chosen = null;

function choose(name) {
  chosen = name;
  forgetPending();
}

function startListing(id) {
  from = id;
  cursors = [];
  choose(null);
}

addEventListener('hashchange', () => startListing(''));

// allFamilies includes those of dead executables, whose objects are still listed.
function allFamilies() {
  const byName = new Map();
  for (const e of state.executables) {
    for (const family of e.status?.families ?? []) {
      const key = family.name.toLowerCase();
      if (!byName.has(key)) byName.set(key, { ...family, hosts: [] });
      byName.get(key).hosts.push(e);
    }
  }
  return [...byName.values()].sort((a, b) => a.name.localeCompare(b.name));
}

export function overdue(field, executables = state.executables) {
  return executables.filter(e => e.state === 'up').reduce((sum, e) => sum + (e.status[field] ?? 0), 0);
}

export const overdueTiles = executables => [['Overdue alarms', 'overdue_alarms'], ['Overdue posts', 'overdue_posts']].map(([label, field]) => {
  const n = overdue(field, executables);
  return tile(label, count(n), n > 0 && 'warn');
});

const row = o => h('tr.choice', { class: o.name === chosen && 'selected', onclick: change(() => choose(o.name)) },
  h('td', h('button.link', o.id)), h('td', o.name), h('td', o.executable || h('span.muted', 'nobody')));

function objectTable({ result, error }) {
  const items = result?.items ?? [];
  const turn = (label, sign, disabled, move) => h('button', { 'aria-label': label, disabled, onclick: change(move) }, sign);
  const none = from || cursors.length ? empty('No more objects') : empty('No objects', 'One is stored once a message has changed it.');
  return h('section.card', { id: 'family' },
    h('header', h('h2', 'Objects'), h('div.tools',
      h('input', { type: 'search', placeholder: 'Start at an id', 'aria-label': 'Start at an id', 'data-search': true, value: from, oninput: change(event => startListing(event.target.value)) }),
      turn('Previous page', '‹', cursors.length === 0, () => cursors.pop()),
      turn('Next page', '›', !result?.more, () => cursors.push(items.at(-1).name)))),
    h('div.scroll', h('table', h('thead', h('tr', ['Id', 'Name', 'Held by'].map(title => h('th', title)))), h('tbody', items.map(row)))),
    error ? empty('The family cannot be listed', error) : items.length === 0 && (result ? none : empty('Loading…')));
}

function panel(family, o) {
  return h('aside.card', { id: 'inspector' },
    h('header', h('h2', o.id), h('button.close', { 'aria-label': 'Close', onclick: change(() => choose(null)) }, '×')),
    h('div.body',
      executableNamed(o.executable) && h('p', h('a', { href: href('executable', o.executable, o.name) }, 'Its properties and operations')),
      family.durable ? pending(o.executable, o.name) : h('p.muted', 'It is not durable, so it has no alarms and no outbox.')));
}

export function draw() {
  const families = allFamilies();
  const family = families.find(f => f.name.toLowerCase() === state.path[1]?.toLowerCase()) ?? families[0];
  if (!family) return [heading('Families'), h('section.card', empty('No families', 'An executable hosts one with ', h('code', 'checkpoint.NewFamily'), '.'))];
  const query = { kind: family.name, from, after: cursors.at(-1) ?? '' };
  const answer = listing.read(JSON.stringify(query), { op: 'family', family: query });
  const object = answer.result?.items.find(o => o.name === chosen);
  if (!object) choose(null);
  return [
    heading('Families', ['Hosted by ', family.hosts.map((e, i) => [i > 0 && ', ', party(e.name)]), '. Choosing an object wakes it.'],
      h('select', { 'aria-label': 'Family', value: family.name, onchange: event => go('families', event.target.value) },
        families.map(f => h('option', { value: f.name }, f.name)))),
    h('div.stack', h('div.tiles', overdueTiles(family.hosts)), h('div.split', objectTable(answer), object && panel(family, object))),
  ];
}

export function press(key) {
  if (key === 'Escape') choose(null);
}
