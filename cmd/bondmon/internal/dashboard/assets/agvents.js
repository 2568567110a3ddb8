// Advertised types, the subscriptions to them, waiting lists, and the paths of the latest agvents.

import { h } from './dom.js';
import { clip, clock, count, plural } from './format.js';
import { Polled, change } from './state.js';
import { empty, heading, party, pill, table } from './parts.js';

const mostJourneys = 20;
const servers = new Polled(1000);
let filter = '';

const matches = (...texts) => texts.flat().join(' ').toLowerCase().includes(filter.toLowerCase());
const parties = names => names.map((name, i) => [i ? ', ' : '', party(name)]);

// merged gives each row that any server has, and names the servers that lack it.
function merged(all, rowsOf, keyOf) {
  const rows = new Map();
  for (const server of all) {
    for (const row of rowsOf(server) ?? []) rows.set(keyOf(row), { ...row, knownAt: [...rows.get(keyOf(row))?.knownAt ?? [], server.name] });
  }
  return [...rows.values()].map(row => ({ ...row, unknownAt: all.map(s => s.name).filter(name => !row.knownAt.includes(name)) }));
}

const lag = row => row.unknownAt.length > 0 && [' ', pill(`unknown at ${clip(row.unknownAt.join(', '), 60)}`, 'warn')];

const card = (id, title, note, titles, rows, none) => h('section.card', { id }, h('header', h('h2', title), h('span.muted', note)),
  rows.length ? table(titles, rows) : empty(filter ? 'None matches the filter' : none));

// withdrawnTypes has those that no server lists as advertised any more, the latest first.
function withdrawnTypes(all, advertised) {
  const oldestFirst = all.flatMap(s => s.withdrawn ?? []).sort((a, b) => new Date(a.at) - new Date(b.at));
  const latest = new Map(oldestFirst.map(t => [t.name, t]));
  for (const t of advertised) latest.delete(t.name);
  return [...latest.values()].sort((a, b) => new Date(b.at) - new Date(a.at));
}

function advertisements(all) {
  const advertised = merged(all, s => s.types, t => t.name);
  const wanted = t => matches(t.name, t.ancestors ?? [], t.servers);
  const row = (t, mark, publishers) => [[h('code', t.name), mark], (t.ancestors ?? []).join(', '), (t.attributes ?? []).join(', '), parties(t.servers), count(publishers)];
  const rows = [
    ...advertised.filter(wanted).map(t => row(t, lag(t), t.publishers)),
    ...withdrawnTypes(all, advertised).filter(wanted).map(t => row(t, [' ', pill(`withdrawn at ${clock(t.at).slice(0, 8)}`)], 0)),
  ];
  const note = rows.length > 0 && !advertised.length && 'No type is advertised now';
  return card('adverts', 'Advertisements', note, ['Type', 'Is a kind of', 'Attributes', 'Published at', '#Publishers'], rows, 'No type is advertised');
}

function subscriptions(all) {
  const rows = merged(all, s => s.subscriptions, s => `${s.server} ${s.client} ${s.rule}`).filter(s => matches(s.client, s.server, s.rule));
  const unlisted = all.reduce((sum, s) => sum + s.unlisted, 0);
  return card('subscriptions', 'Subscription table',
    [plural(Math.max(...all.map(s => s.subscribed)), 'row'), unlisted > 0 && [' ', pill(`no room for ${plural(unlisted, 'client')}`, 'bad')]],
    ['Client', 'At', 'Rule'], rows.map(s => [[h('code', s.client), s.away && [' ', pill('away')], lag(s)], party(s.server), h('div.prose', h('code', clip(s.rule, 300)))]),
    'Nobody subscribes to an advertised type');
}

function waitingLists(all) {
  const lists = all.flatMap(s => (s.waiting ?? []).map(list => ({ ...list, at: s.name }))).filter(l => matches(l.type, l.at, l.clients));
  return card('waiting', 'Waiting lists', 'for types that nobody advertises', ['Type', 'At', '#Waiting', 'Clients'], lists.map(l =>
    [h('code', l.type), party(l.at), count(l.count), h('div.prose', h('code', l.clients.join(' ')), l.count > l.clients.length && ' …')]), 'Nobody waits');
}

// journeysOf joins what each server has seen into one tree of places for each agvent.
function journeysOf(all) {
  const journeys = new Map();
  for (const { id, type, at, steps } of all.flatMap(s => s.journeys ?? [])) {
    if (!journeys.has(id)) journeys.set(id, { id, type, at, places: new Set(), next: new Map(), failed: false });
    const journey = journeys.get(id);
    for (const step of steps ?? []) {
      let node = journey;
      for (const name of step.path) {
        if (!node.next.has(name)) node.next.set(name, { name, next: new Map() });
        node = node.next.get(name);
        journey.places.add(name);
      }
      Object.assign(node, { did: step.did || node.did, reports: step.reports || node.reports, failure: step.failure || node.failure });
      journey.failed ||= !!step.failure;
    }
  }
  return [...journeys.values()].sort((a, b) => new Date(b.at) - new Date(a.at));
}

// These deeds at a subscriber need more than their one word.
const deeds = {
  queued: 'waits in its backlog',
  sent: 'sent, not acknowledged',
  moved: 'moved with its backlog',
  dropped: 'dropped from its backlog',
};

const place = node => h('span.place', { class: `${node.did ?? ''} ${node.failure ? 'failed' : ''}` },
  party(node.name), h('small', [deeds[node.did] ?? node.did, node.reports && plural(node.reports, 'report')].filter(Boolean).join(', ')));

// A run of places with no fork stays on one line.
function branch(node) {
  const line = [node];
  while (line.at(-1).next.size === 1 && !line.at(-1).failure) line.push(...line.at(-1).next.values());
  const last = line.at(-1);
  return h('li', h('div.route', line.map(place), last.failure && h('span.cause', last.failure)), forks(last));
}

const forks = node => node.next.size > 0 && h('ul', [...node.next.values()].sort((a, b) => a.name.localeCompare(b.name)).map(branch));

function journeys(all) {
  const shown = journeysOf(all).filter(j => matches(j.type, j.id, ...j.places)).slice(0, mostJourneys);
  return h('section.card', { id: 'journeys' }, h('header', h('h2', 'Journeys'), h('span.muted', 'of agvents with a behaviour, the latest first')),
    shown.length
      ? shown.map(j => h('div.journey', h('div', h('code', j.type), ' ', h('span.muted', `${clock(j.at)} · ${j.id}`), j.failed && [' ', pill('failed', 'bad')]), forks(j)))
      : empty(filter ? 'None matches the filter' : 'None yet', 'Send one with ', h('code', 'bondexec pub --agvent FILE'), '.'));
}

export function draw() {
  const all = servers.read('', { op: 'agvents' }).result;
  if (!all?.length) return [heading('Agvents'), all && h('section.card', empty('No agvent servers', 'Start one with ', h('code', 'bondexec serve --dispatcher'), '.'))];
  return [
    heading('Agvents', `${plural(all.length, 'server')}. An agvent with no behaviour travels as an event does.`,
      h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', 'data-search': true, value: filter, oninput: change(event => { filter = event.target.value; }) })),
    advertisements(all), waitingLists(all), journeys(all), subscriptions(all),
  ];
}
