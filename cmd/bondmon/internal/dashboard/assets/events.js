// Dispatchers, the tree of each group, and clients whose events are waiting.

import { h, pressable } from './dom.js';
import { bytes, clip, count, duration, plural } from './format.js';
import { Polled, change, executableNamed, go } from './state.js';
import { empty, heading, party, pill, table } from './parts.js';

const [mostTrees, mostClients] = [48, 200];
const [halfWidth, halfHeight, columnWidth, rowHeight] = [54, 20, 120, 70];
const dispatchers = new Polled(1000);
let filter = '';

const matches = (...texts) => texts.join(' ').toLowerCase().includes(filter.toLowerCase());

// layOut gives each leaf a column, and puts each parent above its children.
function layOut(branches) {
  const places = [];
  let leaves = 0;
  const visit = (branch, depth) => {
    const children = branches.filter(b => b.parent === branch.name).map(b => visit(b, depth + 1));
    const x = children.length ? (children[0].x + children.at(-1).x) / 2 : leaves++ * columnWidth;
    places.push({ ...branch, x, y: depth * rowHeight, children });
    return places.at(-1);
  };
  visit(branches[0], 0);
  return places;
}

function box({ name, parent, member, x, y }) {
  const role = !parent ? 'leader' : member ? 'member' : 'relay';
  const known = executableNamed(name);
  return h('g.party', { class: `${role} ${known?.state === 'down' ? 'stuck' : ''}`, transform: `translate(${x} ${y})`, ...(known && pressable(() => go('executable', known.name))) },
    h('title', name),
    h('rect', { x: -halfWidth, y: -halfHeight, width: 2 * halfWidth, height: 2 * halfHeight, rx: 8 }),
    h('text.name', { y: -1 }, clip(name, 13)), h('text', { y: 13 }, role));
}

function tree(group) {
  const places = layOut(group.tree);
  const [width, height] = [Math.max(...places.map(p => p.x)) + columnWidth + 20, Math.max(...places.map(p => p.y)) + rowHeight];
  const edge = (a, b) => h('path', { d: `M${a.x} ${a.y}V${(a.y + b.y) / 2}H${b.x}V${b.y}` });
  return h('section.card.tree',
    h('header', h('code', clip(group.filter, 300)), h('span.muted', `${plural(group.tree.filter(b => b.member).length, 'member')} · term ${group.term}`)),
    h('div.scroll', h('svg.graph', { width, height, viewBox: `${-columnWidth / 2 - 10} ${-rowHeight / 2} ${width} ${height}`, role: 'group', 'aria-label': `The tree of ${group.filter}` },
      h('g', places.map(p => p.children.map(child => edge(p, child)))), h('g', places.map(box)))));
}

function dispatcherTable(all) {
  const peers = (d, wanted) => (d.peers ?? []).filter(wanted).map(p => p.name).join(', ');
  return h('section.card', { id: 'dispatchers' }, table(
    ['Dispatcher', 'Neighbours', 'Cannot reach', '#Clients', '#Absent', '#Published', '#Carried', '#Fetched', '#Backlogs', '#Log'],
    all.map(d => [[party(d.name), ' ', !d.up && pill('dead', 'bad')], peers(d, p => p.neighbor), peers(d, p => !p.up),
      count(d.clients), d.present_only ? '–' : count(d.absent), ...[d.published, d.carried, d.fetched].map(count), bytes(d.backlogs), bytes(d.log)])));
}

function standing(c) {
  if (c.leaving) return pill(`moving to ${c.leaving}`, 'warn');
  if (!c.present) return pill(`away ${duration(c.away_ns)}`);
  return pill(c.held > 0 ? 'waits for earlier events' : 'behind', 'warn');
}

const atLeast = (c, figure) => (c.at_least ? `≥ ${figure}` : figure);

// nobodyBehind claims no more than the dispatchers can know.
function nobodyBehind(all) {
  if (filter) return empty('None matches the filter');
  const dead = all.filter(d => !d.up).map(d => d.name);
  if (dead.length) return empty('No client is known to be behind', `There is no news of the clients of ${clip(dead.join(', '), 200)}.`);
  if (all.some(d => d.present_only)) return empty('No client that is present is behind', 'A cluster keeps its absent clients in JetStream, and does not list them.');
  return empty('Every client is present and up to date');
}

function clientTable(all) {
  const clients = all.flatMap(d => (d.waiting ?? []).map(c => ({ ...c, filters: c.filters ?? [], at: d.name })))
    .filter(c => matches(c.client, c.at, ...c.filters)).sort((a, b) => b.bytes - a.bytes).slice(0, mostClients);
  return h('section.card', { id: 'clients' }, h('header', h('h2', 'Clients that are absent or behind'), h('span.muted', 'the longest backlogs first')),
    clients.length
      ? table(['Client', 'Kept at', 'State', 'Subscriptions', '#Backlog', '#Size', '#Lost'], clients.map(c =>
        [h('code', c.client), party(c.at), standing(c), h('div.prose', c.filters.map(f => h('div', h('code', clip(f, 300))))),
          atLeast(c, count(c.backlog)), atLeast(c, bytes(c.bytes)), c.lost ? pill(count(c.lost), 'bad') : 0]))
      : nobodyBehind(all));
}

export function draw() {
  const all = dispatchers.read('', { op: 'dispatchers' }).result;
  if (!all?.length) return [heading('Events'), all && h('section.card', empty('No dispatchers', 'Start one with ', h('code', 'bondexec serve --dispatcher'), '.'))];
  const groups = all.filter(d => d.up).flatMap(d => d.trees ?? []).filter(g => matches(g.filter, ...g.tree.map(b => b.name)))
    .sort((a, b) => b.tree.length - a.tree.length || a.filter.localeCompare(b.filter)).slice(0, mostTrees);
  const total = Math.max(groups.length, ...all.map(d => d.groups));
  return [
    heading('Events', `${plural(total, 'group')} of equivalent subscriptions${groups.length < total ? `, ${count(groups.length)} of them drawn` : ''}. An event travels only along the trees that want it.`,
      h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', 'data-search': true, value: filter, oninput: change(event => { filter = event.target.value; }) })),
    dispatcherTable(all),
    h('div.trees', groups.map(tree)),
    clientTable(all),
  ];
}
