// The map of executables, agents and links.

import { h, pressable } from './dom.js';
import { bytes, clip, clipMiddle, count, plural, rate, span } from './format.js';
import { executableNamed, go, href, state } from './state.js';
import { alarm, deadLetterTotal, heading, pill, table, tile } from './parts.js';
import { cardSize, guestSize, layOut } from './maplayout.js';
import { isLasting, passingRate } from './passing.js';

const mostGuests = 7; // drawn around one executable

const trafficOf = (e, link) => (e.state === 'up' ? link.in_rate + link.out_rate : 0);
const peerOf = link => link.peer && executableNamed(link.peer);

// edgesBetween has one edge for each two executables that are linked.
function edgesBetween(executables) {
  const pairs = new Map();
  for (const e of executables) {
    for (const link of (e.links ?? []).filter(peerOf)) {
      const peer = peerOf(link);
      const key = [e.name, peer.name].sort().join(' ');
      if (!pairs.has(key)) pairs.set(key, { from: e, to: peer, seen: new Map() });
      const { seen } = pairs.get(key);
      seen.set(e, (seen.get(e) ?? 0) + trafficOf(e, link)); // Both ends count it.
    }
  }
  return [...pairs.values()].map(({ from, to, seen }) => ({ from, to, traffic: Math.max(...seen.values()), dead: from.state !== 'up' || to.state !== 'up' }));
}

// guestsOf returns the agents and the lasting clients of an executable.
function guestsOf(e) {
  if (e.state !== 'up') return [];
  const all = (e.links ?? []).filter(link => !peerOf(link) && isLasting(link))
    .map(link => ({ name: link.peer || link.names?.[0] || link.address, kind: link.peer ? 'client' : 'agent', traffic: trafficOf(e, link) }));
  if (all.length <= mostGuests) return all;
  const rest = all.splice(mostGuests - 1);
  return [...all, { name: `${rest.length} more`, kind: 'links', traffic: rest.reduce((sum, guest) => sum + guest.traffic, 0) }];
}

// survey returns the nodes and the edges. All passing clients are one node, while there are any.
function survey() {
  const { executables } = state;
  const guests = new Map(executables.map(e => [e, guestsOf(e)]));
  const visited = executables.filter(e => passingRate(e) > 0);
  const passing = visited.length > 0 && { name: 'passing clients', kind: 'brief links' };
  const edges = [
    ...edgesBetween(executables),
    ...executables.flatMap(e => guests.get(e).map(guest => ({ from: e, to: guest, traffic: guest.traffic }))),
    ...visited.map(e => ({ from: e, to: passing, traffic: passingRate(e) })),
  ];
  return { executables, guests, passing, edges };
}

function wire({ from, to, d, label, traffic, dead }) {
  const busy = traffic >= 0.05 && !dead;
  return h('g.wire', { class: dead ? 'dead' : busy && 'busy', 'data-from': from.name, 'data-to': to.name },
    h('path', { d, 'stroke-width': busy ? 1.5 + Math.log10(1 + traffic) : 1.5 }),
    busy && h('text', { x: label.x, y: label.y + 4 }, `${rate(traffic)}/s`));
}

const centred = ({ width, height }) => ({ x: -width / 2, y: -height / 2, width, height });

function card(e, { x, y }) {
  const s = e.status;
  const stuck = state.waits.some(w => w.deadlock && w.asker.endsWith(`@${e.name}`));
  const lines = e.state === 'up'
    ? [plural(s.objects, 'object'), stuck ? 'in a deadlock' : `${rate(s.recent.handled)} handled/s`]
    : [e.state === 'down' ? 'dead' : 'connecting', 'trying again'];
  return h('g.node', { class: `${e.state} ${stuck ? 'stuck' : ''}`, transform: `translate(${x} ${y})`, 'data-name': e.name, 'aria-label': `${e.name}, ${e.state}`, ...pressable(() => go('executable', e.name)) },
    h('title', e.error ?? e.url),
    h('rect', { ...centred(cardSize), rx: 12 }),
    h('circle', { cx: -64, cy: -15, r: 4.5 }),
    h('text.name', { x: -53, y: -10 }, clip(e.name.replace('tcp://', ''), 15)),
    lines.map((line, i) => h('text', { x: -68, y: 9 + 16 * i }, line)));
}

const badge = (guest, { x, y }, passing) => h('g.guest', { class: passing && 'passing', transform: `translate(${x} ${y})` },
  h('title', passing ? 'Clients that came and went in the last few seconds' : guest.name),
  h('rect', { ...centred(guestSize), rx: guestSize.height / 2 }),
  h('text.name', { y: -2 }, clipMiddle(guest.name, 15)), h('text', { y: 12 }, guest.kind));

// room is the width in pixels within a card.
function room() {
  const main = document.querySelector('main');
  if (!main) return innerWidth; // The page has not been drawn yet.
  const { paddingLeft, paddingRight } = getComputedStyle(main);
  return main.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight) - 2;
}

function picture() {
  const found = survey();
  const { places, wires, frame } = layOut(found, room());
  const guests = [...found.guests.values()].flat();
  const { left, top, width, height } = frame;
  return h('svg.graph', { width, height, viewBox: [left, top, width, height].join(' '), role: 'group', 'aria-label': 'Executables and their links' },
    h('g', wires.map(wire)),
    h('g', guests.map(guest => badge(guest, places.get(guest))), found.passing && badge(found.passing, places.get(found.passing), true)),
    h('g', found.executables.map(e => card(e, places.get(e)))));
}

function figures(e) {
  const s = e.state === 'up' && e.status;
  return [h('a', { href: href('executable', e.name) }, e.name), e.state === 'down' ? pill('dead', 'bad') : pill(e.state, s && 'good'), e.url || 'relayed',
    ...(s ? [span(s.uptime_ns), count(s.objects), rate(s.recent.messages_in), rate(s.recent.messages_out), span(s.recent.latency_p99_ns), bytes(s.memory)] : Array(6).fill('–'))];
}

export function draw() {
  const all = state.executables;
  const up = all.filter(e => e.state === 'up');
  const sum = figure => up.reduce((total, e) => total + figure(e.status), 0);
  const deadlocked = state.waits.filter(w => w.deadlock).length;
  return [
    heading('Map', 'Executables, the agents and clients on them, and messages a second on each link.'),
    h('div.notice', all.every(e => e.state === 'down') &&
      alarm(`Nothing answers: ${all[0].error}. To have something to watch, run `, h('code', 'bondexec serve --demo'), '.')),
    h('div.tiles',
      tile('Executables up', `${up.length} of ${all.length}`, all.some(e => e.state === 'down') && 'bad'),
      tile('Objects', count(sum(s => s.objects))),
      tile('Handled a second', rate(sum(s => s.recent.handled))),
      tile('Open slots', count(sum(s => s.slots))),
      tile('Dead letters', count(deadLetterTotal())),
      tile('Deadlocked', count(deadlocked), deadlocked > 0 && 'bad')),
    h('section.card.picture', picture()),
    h('section.card', table(['Executable', 'State', 'Address', '#Uptime', '#Objects', '#In/s', '#Out/s', '#Handler p99', '#Memory'], all.map(figures))),
  ];
}
