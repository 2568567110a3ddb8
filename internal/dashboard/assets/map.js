// The map of executables, agents and links.

import { h, pressable } from './dom.js';
import { bytes, clip, count, plural, rate, span } from './format.js';
import { executableNamed, go, href, state } from './state.js';
import { alarm, heading, pill, table, tile } from './parts.js';

const mostGuests = 7; // drawn around one executable

// survey returns the links between executables, and each one's other guests.
function survey() {
  const edges = new Map();
  const guests = new Map();
  for (const e of state.executables) {
    guests.set(e, []);
    for (const link of e.links ?? []) {
      const traffic = e.state === 'up' ? link.in_rate + link.out_rate : 0;
      const peer = link.peer && executableNamed(link.peer);
      if (peer) {
        const key = [e.name, peer.name].sort().join(' ');
        const edge = edges.get(key) ?? edges.set(key, { ends: [e, peer], seen: new Map() }).get(key);
        edge.seen.set(e, (edge.seen.get(e) ?? 0) + traffic); // both ends count it
      } else if (e.state === 'up') {
        guests.get(e).push({ name: link.peer || link.names?.[0] || link.address, kind: link.peer ? 'client' : 'agent', traffic });
      }
    }
  }
  for (const all of guests.values()) {
    if (all.length <= mostGuests) continue;
    const rest = all.splice(mostGuests - 1);
    all.push({ name: `${rest.length} more`, kind: 'links', traffic: rest.reduce((sum, guest) => sum + guest.traffic, 0) });
  }
  return { edges: [...edges.values()], guests };
}

function wire(a, b, traffic, dead) {
  const [x, y] = [(a.x + b.x) / 2, (a.y + b.y) / 2];
  const busy = traffic >= 0.05 && !dead;
  return h('g.wire', { class: dead ? 'dead' : busy && 'busy' },
    h('line', { x1: a.x, y1: a.y, x2: b.x, y2: b.y, 'stroke-width': busy ? 1.5 + Math.log10(1 + traffic) : 1.5 }),
    busy && h('text', { x, y: y + 4 }, `${rate(traffic)}/s`));
}

function card(e, { x, y }) {
  const s = e.status;
  const stuck = state.waits.some(w => w.deadlock && w.asker.endsWith(`@${e.name}`));
  const lines = e.state === 'up'
    ? [plural(s.objects, 'object'), stuck ? 'in a deadlock' : `${rate(s.recent.handled)} handled/s`]
    : [e.state === 'down' ? 'dead' : 'connecting', 'trying again'];
  return h('g.node', { class: `${e.state} ${stuck ? 'stuck' : ''}`, transform: `translate(${x} ${y})`, 'data-name': e.name, 'aria-label': `${e.name}, ${e.state}`, ...pressable(() => go('executable', e.name)) },
    h('title', e.error ?? e.url),
    h('rect', { x: -82, y: -36, width: 164, height: 72, rx: 12 }),
    h('circle', { cx: -64, cy: -15, r: 4.5 }),
    h('text.name', { x: -53, y: -10 }, clip(e.name.replace('tcp://', ''), 15)),
    lines.map((line, i) => h('text', { x: -68, y: 9 + 16 * i }, line)));
}

const badge = (guest, { x, y }) => h('g.guest', { transform: `translate(${x} ${y})` },
  h('title', guest.name),
  h('rect', { x: -60, y: -19, width: 120, height: 38, rx: 19 }),
  h('text.name', { y: -1 }, clip(guest.name, 15)), h('text', { y: 12 }, guest.kind));

// The executables stand on an ellipse, and their guests fan outward.
function picture() {
  const { edges, guests } = survey();
  const n = state.executables.length;
  const radius = n === 1 ? 0 : Math.max(125, n * 32);
  const places = new Map();
  const outer = [];
  state.executables.forEach((e, i) => {
    const angle = Math.PI + (2 * Math.PI * i) / n;
    const at = { x: 1.7 * radius * Math.cos(angle), y: radius * Math.sin(angle) };
    places.set(e, at);
    guests.get(e).forEach((guest, j, all) => {
      const turn = angle + (j - (all.length - 1) / 2) * (n === 1 ? (2 * Math.PI) / all.length : 0.46);
      outer.push({ guest, home: at, at: { x: at.x + 270 * Math.cos(turn), y: at.y + 130 * Math.sin(turn) } });
    });
  });
  const points = [...places.values(), ...outer.map(o => o.at)];
  const range = (axis, margin, least) => {
    const [low, high] = [Math.min(...points.map(p => p[axis])), Math.max(...points.map(p => p[axis]))];
    const size = Math.max(least, high - low + 2 * margin);
    return [(low + high - size) / 2, size];
  };
  const [[left, width], [top, height]] = [range('x', 110, 1000), range('y', 60, 380)];
  return h('svg.graph', { viewBox: [left, top, width, height].join(' '), role: 'group', 'aria-label': 'Executables and their links' },
    h('g', edges.map(({ ends: [a, b], seen }) => wire(places.get(a), places.get(b), Math.max(...seen.values()), a.state !== 'up' || b.state !== 'up')),
      outer.map(o => wire(o.home, o.at, o.guest.traffic))),
    h('g', outer.map(o => badge(o.guest, o.at))),
    h('g', state.executables.map(e => card(e, places.get(e)))));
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
      tile('Dead letters', count(sum(s => s.dead_letters))),
      tile('Deadlocked', count(deadlocked), deadlocked > 0 && 'bad')),
    h('section.card', picture()),
    h('section.card', table(['Executable', 'State', 'Address', '#Uptime', '#Objects', '#In/s', '#Out/s', '#Handler p99', '#Memory'], all.map(figures))),
  ];
}
