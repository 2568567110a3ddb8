// Role sessions that are open, and the nodes that take part in them.

import { h } from './dom.js';
import { clip, count, duration, plural } from './format.js';
import { Polled, change } from './state.js';
import { empty, heading, party, pill, table } from './parts.js';

const mostRows = 200;
const tones = { present: 'good', entering: 'warn', leaving: 'warn', silent: 'bad', refused: 'bad' };
const nodes = new Polled(1000);
let filter = '';

const matches = (...texts) => texts.join(' ').toLowerCase().includes(filter.toLowerCase());
const sum = (all, field) => all.reduce((total, n) => total + n[field], 0);

function member({ node, state, via }) {
  return pill([clip(node, 40), state !== 'present' && state, via?.length && `via ${via.join(', ')}`].filter(Boolean).join(' '), tones[state]);
}

function members(session) {
  const hidden = session.size - session.members.length;
  return h('div.members', session.members.map(member), hidden > 0 && pill(`${count(hidden)} more`),
    !session.complete ? pill('not yet complete', 'warn') : !session.size && h('span.muted', 'none'));
}

function sessionTable(all) {
  const sessions = all.flatMap(n => (n.sessions ?? []).map(s => ({ ...s, members: s.members ?? [], initiator: n.name })))
    .filter(s => matches(s.initiator, s.role, s.zone, ...s.members.map(m => m.node))).sort((a, b) => b.age_ns - a.age_ns).slice(0, mostRows);
  return h('section.card', { id: 'sessions' }, h('header', h('h2', 'Open sessions'), h('span.muted', 'the oldest first')),
    sessions.length
      ? table(['Initiator', 'Role', 'Zone', 'Participants', '#Age'], sessions.map(s =>
        [party(s.initiator), s.role, h('div.prose', h('code', clip(s.zone, 300))), members(s), duration(s.age_ns)]))
      : empty(filter ? 'None matches the filter' : 'No session is open'));
}

function playing(n) {
  const parts = [...new Set((n.instances ?? []).map(p => `${p.role} for ${p.initiator}`))];
  return clip(parts.join(', '), 80);
}

function nodeTable(all) {
  const shown = all.filter(n => matches(n.name, n.locations, ...n.roles ?? [])).slice(0, mostRows);
  return h('section.card', { id: 'nodes' }, h('header', h('h2', 'Nodes'), h('span.muted', clip([...new Set(all.map(n => n.resolver))].join('; '), 200))),
    table(['Node', 'Locations', 'Deploys', 'Plays now', '#Participants', '#Open', '#Started'], shown.map(n =>
      [party(n.name), h('div.prose', h('code', clip(n.locations, 300))), (n.roles ?? []).join(', '), playing(n),
        ...[n.instance_count, n.session_count, n.started].map(count)])));
}

export function draw() {
  const all = nodes.read('', { op: 'roles' }).result;
  if (!all?.length) return [heading('Sessions'), all && h('section.card', empty('No nodes', 'An executable becomes one with ', h('code', 'roles.Host'), '.'))];
  return [
    heading('Sessions', `${plural(sum(all, 'session_count'), 'session')} open on ${plural(all.length, 'node')}. One that lasts less than a second may only be counted.`,
      h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', 'data-search': true, value: filter, oninput: change(event => { filter = event.target.value; }) })),
    sessionTable(all),
    nodeTable(all),
  ];
}
