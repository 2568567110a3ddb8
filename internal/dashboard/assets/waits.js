// Who waits on whom.

import { h, pressable } from './dom.js';
import { clip, count, span, splitName } from './format.js';
import { change, executableNamed, go, state } from './state.js';
import { alarm, arrowheads, empty, heading, party, pill, table } from './parts.js';

const [mostEdges, mostRows] = [24, 200];
const [halfWidth, halfHeight, columnWidth, rowHeight] = [72, 24, 350, 104];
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

// layOut puts each party to the left of the first that it waits for, the most
// urgent chains on top.
function layOut(edges) {
  const places = new Map();
  let row = 0;
  const visit = (key, name, column) => {
    places.set(key, { name, column, x: column * columnWidth, y: row * rowHeight });
    const before = row;
    for (const e of edges) if (e.from === key && !places.has(e.to)) visit(e.to, e.target, column + 1);
    if (row === before) row++;
  };
  const awaited = e => edges.some(other => other.to === e.from);
  const order = (a, b) => (urgency(a) > 0) - (urgency(b) > 0) || awaited(a) - awaited(b) || a.from.localeCompare(b.from);
  const stuck = key => edges.some(e => e.deadlock && e.from === key);
  const feeder = edges.filter(e => stuck(e.to) && !awaited(e)).sort(order).slice(0, 1);
  for (const e of [...feeder, ...edges.toSorted(order)]) {
    if (!places.has(e.from)) visit(e.from, e.asker, Math.max(0, (places.get(e.to)?.column ?? 0) - 1));
  }
  return places;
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
  const bow = b.column > a.column ? 0 : length > 1.5 * columnWidth ? 110 : 60; // an arrow back curves around the rest
  const [bend, label] = [bent(bow), bent(bow * 0.7)];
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
  const places = layOut(edges);
  const [right, bottom] = ['x', 'y'].map(axis => Math.max(...[...places.values()].map(p => p[axis])));
  const width = Math.max(1000, right + 220);
  return h('svg.graph', { viewBox: `${(right - width) / 2} -90 ${width} ${bottom + 170}`, role: 'group', 'aria-label': 'Who waits on whom' },
    arrowheads('plain', 'warn', 'bad'),
    h('g', edges.map(e => arrow(e, places.get(e.from), places.get(e.to)))),
    h('g', [...places].map(([key, at]) => box(at.name, at, edges.some(e => e.deadlock && e.from === key)))));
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
