// The frame of the page: navigation, theme and keys.

import { h, patch } from './dom.js';
import { count } from './format.js';
import { connect, stream } from './socket.js';
import { change, drawWith, go, href, redraw, state } from './state.js';
import { alarm, deadLetterTotal, empty, pill } from './parts.js';
import { notePassing } from './passing.js';
import * as map from './map.js';
import * as executable from './executable.js';
import * as sequence from './sequence.js';
import * as waits from './waits.js';
import * as letters from './letters.js';
import * as messages from './console.js';
import * as events from './events.js';
import * as roles from './roles.js';
import * as agvents from './agvents.js';
import * as live from './live.js';
import * as families from './families.js';
import * as operations from './operations.js';

// A view has draw, and may have press, for keys, and drawn, for when it is on the page.
const views = { map, sequence, waits, letters, console: messages, events, roles, agvents, live, families, operations, executable };
const tabs = [['map', 'Map'], ['sequence', 'Sequence'], ['waits', 'Who waits'], ['letters', 'Dead letters'], ['console', 'Console'], ['events', 'Events'], ['roles', 'Sessions'], ['agvents', 'Agvents'], ['live', 'Live views'], ['families', 'Families'], ['operations', 'Operations']];
const keys = [
  ['1 – 9, 0', 'Go to a view'], ['o', 'Go to Operations'], ['[  ]', 'Previous or next executable'], ['/', 'Search or filter'], ['p', 'Pause the sequence'],
  ['↑  ↓', 'Step through the sequence'], ['r', 'Slowest and failed requests'], ['Esc', 'Close a panel, or leave a field'], ['t', 'Light or dark'], ['?', 'These keys'],
];

const current = () => views[state.path[0]];

function route() {
  try {
    state.path = location.hash.split('/').slice(1).map(decodeURIComponent);
  } catch {
    state.path = [];
  }
  if (!Object.hasOwn(views, state.path[0] ?? '')) state.path = ['map'];
  redraw();
}

function badge(view) {
  if (view === 'waits' && state.waits.some(w => w.deadlock)) return pill('deadlock', 'bad');
  if (view === 'families' && families.overdue('overdue_alarms') + families.overdue('overdue_posts') > 0) return pill('overdue', 'warn');
  const dead = deadLetterTotal();
  return view === 'letters' && dead > 0 && pill(count(dead), 'warn');
}

function sidebar() {
  const here = (...path) => path.every((part, i) => part === state.path[i]) && 'page';
  return h('nav', { 'aria-label': 'Views' },
    h('div.brand', h('img', { src: 'icon.svg', alt: '' }), 'bondmon', state.online && state.read_only && state.executables.length > 0 && pill('read-only')),
    tabs.map(([view, title]) => h('a', { href: href(view), 'aria-current': here(view) }, h('span', title), badge(view))),
    h('h2', 'Executables'),
    h('div.members', state.executables.map(e => h('a', { href: href('executable', e.name), 'aria-current': here('executable', e.name) },
      h('i.dot', { class: e.state }), h('span', e.name), e.state === 'down' && pill('dead', 'bad')))),
    h('footer',
      h('button', { id: 'theme', onclick: switchTheme }, 'Theme'),
      h('button', { onclick: showKeys }, 'Keys'),
      h('a', { href: 'metrics' }, 'Metrics')));
}

const help = () => h('dialog', { id: 'keys', 'aria-label': 'Keys', onclick: event => event.currentTarget.close() },
  h('h2', 'Keys'), h('dl', keys.map(([key, effect]) => [h('dt', h('kbd', key)), h('dd', effect)])));

const showKeys = () => document.getElementById('keys').showModal();

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.theme = root.theme = dark ? 'light' : 'dark';
}

function stepExecutable(by) {
  const all = state.executables;
  const i = all.findIndex(e => state.path[0] === 'executable' && e.name === state.path[1]);
  if (all.length) go('executable', all.at(i < 0 ? Math.min(by, 0) : (i + by) % all.length).name);
}

function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest?.('dialog')) return;
  if (target.matches?.('input:not([type=checkbox]), textarea, select')) {
    if (key === 'Escape') target.blur();
    return;
  }
  if (/^[0-9]$/.test(key)) go(tabs['1234567890'.indexOf(key)][0]);
  else if (key === 'o') go('operations');
  else if (key === '[' || key === ']') stepExecutable(key === ']' ? 1 : -1);
  else if (key === '/') document.querySelector('[data-search]')?.focus();
  else if (key === 't') switchTheme();
  else if (key === '?') showKeys();
  else if (!current().press?.(key)) return;
  event.preventDefault();
}

function takeReport(fleet) {
  Object.assign(state, fleet);
  notePassing(state.executables);
}

drawWith(() => {
  patch(document.getElementById('app'), [sidebar(), h('main', { key: state.path[0], class: state.path[0] },
    h('div.notice', state.online === false && alarm('bondmon is not answering, so what you see is out of date. Trying again…')),
    state.executables.length ? current().draw() : empty('Connecting…', 'Waiting for bondmon.')), help()]);
  current().drawn?.();
});

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
addEventListener('hashchange', route);
addEventListener('resize', redraw);
addEventListener('keydown', change(press));
route();
connect(online => {
  state.online = online;
  if (online) stream({ op: 'fleet' }, change(takeReport));
  redraw();
});
