// The sequence diagram. Only the rows in sight are drawn.

import { h } from './dom.js';
import { clip, clock, isFailure, span, splitName } from './format.js';
import { arrowheads } from './parts.js';

export const rowHeight = 34;
export const headHeight = 52;
const [gutter, leastLane, mostLanes, characterWidth] = [104, 96, 24, 6.7];
const others = '(others)';

// lanesOf lists the parties, those of one executable together.
export function lanesOf(entries) {
  const lanes = new Map();
  const place = name => lanes.has(name.toLowerCase()) || lanes.set(name.toLowerCase(), name);
  for (const e of entries) {
    if (e.note) continue;
    place(e.from);
    place(e.to);
    if (lanes.size > mostLanes) break;
  }
  const names = [...lanes.values()].slice(0, mostLanes);
  const home = name => splitName(name)[1] || name;
  if (names.some(name => name.includes('@'))) names.sort((a, b) => home(a).localeCompare(home(b)) || a.localeCompare(b));
  return lanes.size > mostLanes ? [...names, others] : names;
}

function arrow(e, from, to, y, width) {
  const tone = isFailure(e.verb) ? 'bad' : e.answers ? 'reply' : e.asks ? 'ask' : 'plain';
  const took = e.answers && e.took_ns ? `  ${span(e.took_ns)}` : '';
  const self = from === to;
  const room = Math.max(Math.abs(to - from) - 16, 260) / characterWidth;
  const label = clip(`${e.verb} ${e.content ?? ''}`, Math.floor(room) - took.length);
  const half = ((label.length + took.length) * characterWidth) / 2;
  return [
    h('path.arrow', { class: tone, 'marker-end': `url(#head-${tone})`, d: self ? `M${from} ${y + 20}h26v9h-22` : `M${from} ${y + 26}H${to + Math.sign(from - to) * 4}` }),
    h('text.label', { x: Math.min(width - half - 6, Math.max(gutter + half, (from + to) / 2)), y: y + (self ? 15 : 19) }, label + took),
  ];
}

// view has rows, lanes, their index by seq, the box's size and scroll, selected and onSelect.
export function diagram({ rows, lanes, index, box, selected, onSelect }) {
  const laneWidth = Math.max(leastLane, Math.floor((box.width - gutter) / lanes.length));
  const width = Math.max(box.width, gutter + laneWidth * lanes.length);
  const centre = i => gutter + laneWidth * (i + 0.5);
  const centres = new Map(lanes.map((name, i) => [name.toLowerCase(), centre(i)]));
  const x = name => centres.get(name.toLowerCase()) ?? centres.get(others);
  const first = Math.max(0, Math.min(rows.length, Math.floor(box.top / rowHeight)) - 4);
  const shown = rows.slice(first, first + Math.ceil(box.height / rowHeight) + 8);
  const height = Math.max(shown.length * rowHeight, box.height - headHeight - first * rowHeight);
  const y = i => (i - first) * rowHeight;

  // A bar on the answerer's lane joins a question to its first reply.
  const bars = new Map();
  shown.forEach(e => {
    const [from, to] = (e.answers ? [e.answers, e.seq] : [e.seq, e.reply]).map(seq => index.get(seq));
    if (from === undefined || to === undefined || rows[from].reply !== rows[to].seq) return;
    const [top, bottom] = [Math.max(-9, y(from) + 26), Math.min(height + 9, y(to) + 26)];
    bars.set(from, h('rect.bar', { class: [rows[from], rows[to]].includes(selected) && 'selected', x: x(rows[to].from) - 4, y: top, width: 8, height: bottom - top, rx: 2 }));
  });
  const related = e => selected && (e.seq === selected.answers || e.answers === selected.seq);
  const row = (e, i) => h('g.row', { class: e === selected ? 'selected' : related(e) && 'related', onclick: () => onSelect(e) },
    h('rect', { y: i * rowHeight, width, height: rowHeight }),
    h('text.time', { x: 12, y: i * rowHeight + 24 }, clock(e.at)),
    e.note ? h('text.note', { x: gutter + 8, y: i * rowHeight + 24 }, clip(e.note, 150)) : arrow(e, x(e.from), x(e.to), i * rowHeight, width));

  return [
    h('div.lanes', { css: `width:${width}px;height:${headHeight}px;padding-left:${gutter}px` }, lanes.map(full => {
      const [name, host] = splitName(full);
      return h('div', { title: full, css: `width:${laneWidth}px` }, h('strong', name), h('span.muted', host));
    })),
    h('div.rows', { css: `width:${width}px;height:${rows.length * rowHeight}px` },
      h('svg', { width, height, css: `top:${first * rowHeight}px` },
        arrowheads('plain', 'ask', 'reply', 'bad'),
        h('g', lanes.map((_, i) => h('line.lifeline', { x1: centre(i), x2: centre(i), y2: height }))),
        h('g', [...bars.values()]),
        h('g', shown.map(row)))),
  ];
}
