// The graph of who waits on whom. Each group of parties that wait on each other is a column of
// boxes. Beneath a box is a row for each of its questions. An arrow goes straight down to the
// next box, and to any other by a lane on the left, so that none can cross a box or a label.

import { h, pressable } from './dom.js';
import { clip, clipMiddle, duration, plural, splitName } from './format.js';
import { executableNamed, go } from './state.js';
import { arrowheads } from './parts.js';

const mostArrows = 24;
const boxWidth = 236;
const boxHeight = 46;
const rowHeight = 22;
const gap = 22; // between a box's last row and the next box
const laneWidth = 12;
const trunk = 22; // where arrows leave a box
const columnWidth = 280; // with room for a label
const margin = 6;

export const toneOf = w => (w.deadlock ? 'bad' : w.blocking ? 'warn' : 'plain');

// edgesOf merges the waits between each two parties, of which the first is the most urgent.
function edgesOf(waits) {
  const edges = new Map();
  for (const w of waits) {
    const from = w.asker.toLowerCase();
    const to = w.target.toLowerCase();
    const key = `${from} ${to}`;
    if (!edges.has(key)) edges.set(key, { ...w, from, to, merged: 0 });
    edges.get(key).merged++;
  }
  return [...edges.values()];
}

// groupsOf splits the edges into those that are connected, and keeps their order.
function groupsOf(edges) {
  const groups = [];
  let rest = edges;
  while (rest.length) {
    const parties = new Set([rest[0].from]);
    for (const key of parties) { // A set's loop also visits what is added meanwhile.
      for (const e of rest) if (e.from === key || e.to === key) parties.add(e.from).add(e.to);
    }
    groups.push(rest.filter(e => parties.has(e.from)));
    rest = rest.filter(e => !parties.has(e.from));
  }
  return groups;
}

// partiesOf puts each party above those that it waits for, as far as cycles allow.
function partiesOf(edges) {
  const seen = new Set();
  const parties = [];
  const visit = (key, name) => {
    if (seen.has(key)) return;
    seen.add(key);
    for (const e of edges) if (e.from === key) visit(e.to, e.target);
    parties.unshift({ key, name });
  };
  const awaited = e => edges.some(other => other.to === e.from);
  const order = (a, b) => awaited(a) - awaited(b) || a.from.localeCompare(b.from);
  for (const e of edges.toSorted(order)) visit(e.from, e.asker);
  return parties;
}

// layOut gives each box its top, and each arrow its row.
function layOut(edges) {
  const boxes = new Map();
  const arrows = [];
  let y = 0;
  partiesOf(edges).forEach((party, i, all) => {
    boxes.set(party.key, { ...party, y });
    y += boxHeight;
    const own = edges.filter(e => e.from === party.key).map(e => ({ ...e, direct: e.to === all[i + 1]?.key }));
    for (const arrow of own.sort((a, b) => a.direct - b.direct)) {
      arrows.push({ ...arrow, row: y + rowHeight * 0.8 });
      y += rowHeight;
    }
    y += gap;
  });
  return { boxes, arrows, height: y - gap + rowHeight / 2 };
}

// lanesOf numbers a lane for each target of arrows that go round. Two share one if they never meet.
function lanesOf(boxes, arrows) {
  const stretches = [...boxes.values()].flatMap(box => {
    const rows = arrows.filter(a => !a.direct && a.to === box.key).map(a => a.row);
    const middle = box.y + boxHeight / 2;
    return rows.length ? [{ key: box.key, top: Math.min(middle, ...rows), bottom: Math.max(middle, ...rows) }] : [];
  });
  const placed = [];
  for (const s of stretches.sort((a, b) => (a.bottom - a.top) - (b.bottom - b.top))) {
    const taken = placed.filter(other => other.top <= s.bottom && s.top <= other.bottom).map(other => other.lane);
    let lane = 1;
    while (taken.includes(lane)) lane++;
    placed.push({ ...s, lane });
  }
  return new Map(placed.map(s => [s.key, s.lane]));
}

const laneX = lane => -(lane + 1) * laneWidth;

function arrow(a, boxes, lanes) {
  const target = boxes.get(a.to);
  const course = a.direct ? `V${target.y - 2}` : `V${a.row}H${laneX(lanes.get(a.to))}V${target.y + boxHeight / 2}H-2`;
  const times = a.merged > 1 ? ` ×${a.merged}` : '';
  return h('g.wait', { class: toneOf(a) },
    h('path', { d: `M${trunk} ${boxes.get(a.from).y + boxHeight + 1}${course}`, 'marker-end': `url(#head-${toneOf(a)})` }),
    h('text', { x: trunk + 10, y: a.row + 4 }, `${clip(a.question, 22)}${times} · ${duration(a.age_ns)}`));
}

// describe takes an object such as counter@alpha, an executable, an agent's name or an address.
function describe(full) {
  const [name, host] = splitName(full);
  if (executableNamed(host)) return { name, note: host, page: [host, name] };
  if (host) return { name, note: host };
  if (executableNamed(name)) return { name, note: 'executable', page: [name] };
  return { name, note: 'client or agent' };
}

function box(party, stuck) {
  const { name, note, page } = describe(party.name);
  const link = page && pressable(() => go('executable', ...page));
  return h('g.party', { class: stuck ? 'stuck' : !page && 'outside', transform: `translate(0 ${party.y})`, 'data-name': party.name, ...link },
    h('title', party.name),
    h('rect', { width: boxWidth, height: boxHeight, rx: 10 }),
    h('text.name', { x: boxWidth / 2, y: 20 }, clipMiddle(name, 25)),
    h('text', { x: boxWidth / 2, y: 36 }, clipMiddle(note, 30)));
}

function column(edges) {
  const { boxes, arrows, height } = layOut(edges);
  const lanes = lanesOf(boxes, arrows);
  const left = laneX(Math.max(0, ...lanes.values())) - margin;
  const frame = { width: columnWidth - left, height: height + 2 * margin };
  const stuck = party => edges.some(e => e.deadlock && e.from === party.key);
  // Where arrows share a stretch, the most urgent is drawn last.
  const urgentLast = arrows.toSorted((a, b) => a.deadlock - b.deadlock || a.blocking - b.blocking);
  return h('svg.graph', { ...frame, viewBox: `${left} ${-margin} ${frame.width} ${frame.height}`, role: 'group', 'aria-label': 'Who waits on whom' },
    h('g', urgentLast.map(a => arrow(a, boxes, lanes))),
    h('g', [...boxes.values()].map(party => box(party, stuck(party)))));
}

// graph takes the waits with the most urgent first.
export function graph(waits) {
  const edges = edgesOf(waits);
  return [
    h('svg.definitions', { 'aria-hidden': 'true' }, arrowheads('plain', 'warn', 'bad')),
    h('div.columns', groupsOf(edges.slice(0, mostArrows)).map(group => h('div.scroll', column(group)))),
    edges.length > mostArrows && h('p.body.muted', `The ${mostArrows} most urgent of ${plural(edges.length, 'arrow')} are drawn.`),
  ];
}
