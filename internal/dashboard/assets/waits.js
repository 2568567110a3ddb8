// Who waits on whom.

import { h, pressable } from './dom.js';
import { clip, count, span, splitName } from './format.js';
import { change, executableNamed, go, state } from './state.js';
import { alarm, arrowheads, empty, heading, party, pill, table } from './parts.js';

const [mostEdges, mostRows] = [24, 200];
const [halfWidth, halfHeight] = [72, 24];
let withSubscriptions = false;

const toneOf = w => (w.deadlock ? 'bad' : w.blocking ? 'warn' : 'plain');
const urgency = w => (w.deadlock ? 0 : w.blocking ? 1 : w.events ? 3 : 2);

// edgesOf merges the slots between each two parties, of which the first is the most urgent.
function edgesOf(waits) {
  const edges = new Map();
  for (const w of waits) {
    const [from, to] = [w.asker.toLowerCase(), w.target.toLowerCase()];
    const key = `${from} ${to}`;
    if (edges.has(key)) edges.get(key).slots++;
    else if (edges.size < mostEdges) edges.set(key, { ...w, from, to, slots: 1 });
  }
  return [...edges.values()];
}

// ringOrder puts each party before those that it waits for, which keeps cycles together.
function ringOrder(edges) {
  const names = new Map();
  const visit = (key, name) => {
    if (names.has(key)) return;
    names.set(key, name);
    edges.filter(e => e.from === key).forEach(e => visit(e.to, e.target));
  };
  edges.toSorted((a, b) => urgency(a) - urgency(b) || a.from.localeCompare(b.from)).forEach(e => visit(e.from, e.asker));
  return [...names];
}

// rim returns where the line from a box's centre toward a point leaves the box.
function rim(box, toward) {
  const [dx, dy] = [toward.x - box.x, toward.y - box.y];
  const part = 1 / Math.max(Math.abs(dx) / (halfWidth + 3), Math.abs(dy) / (halfHeight + 3));
  return `${box.x + dx * part} ${box.y + dy * part}`;
}

function arrow(edge, a, b) {
  const length = Math.hypot(b.x - a.x, b.y - a.y);
  const bent = by => (length
    ? { x: (a.x + b.x) / 2 + (by * (b.y - a.y)) / length, y: (a.y + b.y) / 2 - (by * (b.x - a.x)) / length }
    : { x: a.x, y: a.y - halfHeight - by * 1.2 });
  const [bend, label] = [bent(70), bent(40)];
  const ends = length ? [rim(a, bend), rim(b, bend)] : [`${a.x - 25} ${a.y - halfHeight}`, `${a.x + 25} ${a.y - halfHeight}`];
  return h('g.wait', { class: toneOf(edge) },
    h('path', { d: `M${ends[0]}Q${bend.x} ${bend.y} ${ends[1]}`, 'marker-end': `url(#head-${toneOf(edge)})` }),
    h('text', { x: label.x, y: label.y + 4 }, `${clip(edge.question, 24)}${edge.slots > 1 ? ` ×${edge.slots}` : ''} · ${span(edge.age_ns)}`));
}

function box(full, { x, y }, stuck) {
  const [name, host] = splitName(full);
  return h('g.party', { class: stuck && 'stuck', transform: `translate(${x} ${y})`, 'data-name': full, ...(executableNamed(host) && pressable(() => go('executable', host, name))) },
    h('title', full),
    h('rect', { x: -halfWidth, y: -halfHeight, width: 2 * halfWidth, height: 2 * halfHeight, rx: 10 }),
    h('text.name', { y: host ? -2 : 5 }, clip(name, 17)), h('text', { y: 14 }, clip(host, 20)));
}

function graph(waits) {
  const edges = edgesOf(waits);
  const ring = ringOrder(edges);
  const radius = Math.max(125, ring.length * 19);
  const places = new Map(ring.map(([key], i) => {
    const angle = Math.PI + (2 * Math.PI * i) / ring.length;
    return [key, { x: 2.2 * radius * Math.cos(angle), y: radius * Math.sin(angle) }];
  }));
  const [width, height] = [Math.max(1000, 4.4 * radius + 240), ring.length > 2 ? 2 * radius + 130 : 220];
  return h('svg.graph', { viewBox: `${-width / 2} ${-height / 2} ${width} ${height}`, role: 'group', 'aria-label': 'Who waits on whom' },
    arrowheads('plain', 'warn', 'bad'),
    h('g', edges.map(e => arrow(e, places.get(e.from), places.get(e.to)))),
    h('g', ring.map(([key, name]) => box(name, places.get(key), edges.some(e => e.deadlock && e.from === key)))));
}

const label = w => pill(['deadlock', 'handler stopped', 'open', 'subscription'][urgency(w)], toneOf(w));

export function draw() {
  const waits = state.waits.filter(w => withSubscriptions || !w.events).sort((a, b) => urgency(a) - urgency(b) || b.age_ns - a.age_ns);
  const stuck = waits.filter(w => w.deadlock);
  const open = state.executables.reduce((n, e) => n + (e.state === 'up' ? e.status.slots : 0), 0);
  return [
    heading('Who waits on whom', 'Each arrow is a question that has not been answered.',
      h('label', h('input', { type: 'checkbox', checked: withSubscriptions, onchange: change(event => { withSubscriptions = event.target.checked; }) }), 'Show subscriptions')),
    h('div.notice', stuck.length > 0 && alarm(h('strong', 'Deadlock. '), `${stuck.map(w => `${w.asker} waits for ${w.target}`).join('; ')}. Only a deadline will end it.`)),
    h('section.card', waits.length ? graph(waits) : empty('Nobody is waiting', 'Questions show here while they are open. Most are answered too quickly to be seen.')),
    waits.length > 0 && h('section.card',
      h('header', h('h2', 'Open slots'), h('span.muted', `${count(Math.min(waits.length, mostRows))} of ${count(Math.max(open, waits.length))}`)),
      table(['Asker', 'Waits for', 'Question', 'State', '#Age'], waits.slice(0, mostRows).map(w => [party(w.asker), party(w.target), h('code', w.question), label(w), span(w.age_ns)]))),
  ];
}
