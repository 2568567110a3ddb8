// The sequence diagram. Only the rows in sight are drawn.

import { h } from './dom.js';
import { clip, entryTime, isFailure, span } from './format.js';
import { arrowheads } from './parts.js';

export const rowHeight = 34;
export const headHeight = 52;
const spareRows = 2; // are drawn above and below the box
const characterWidth = 6.7;
const timeWidth = 104;
const leastWidthForTimes = 520;
const goodLaneWidth = 96;
const leastLaneWidth = 44; // Below this, the diagram scrolls sideways.
const leastLabelWidth = 260;

let shownLanes = [];

// layOut chooses the rows and lanes to draw, and measures them.
function layOut({ rows, lanes }, box) {
  const first = Math.max(0, Math.floor(box.top / rowHeight) - spareRows);
  const shown = rows.slice(first, first + Math.ceil(box.height / rowHeight) + 2 * spareRows);
  const gutter = box.width >= leastWidthForTimes ? timeWidth : 0;
  const room = box.width - gutter;
  shownLanes = lanes.choose(Math.floor(room / goodLaneWidth), shown, shownLanes);
  const laneWidth = Math.max(leastLaneWidth, Math.floor(room / Math.max(1, shownLanes.length)));
  const centres = new Map(shownLanes.map((lane, i) => [lane.key, gutter + laneWidth * (i + 0.5)]));
  return {
    first, shown, gutter, laneWidth, centres,
    width: Math.max(box.width, gutter + laneWidth * shownLanes.length),
    height: Math.max(shown.length * rowHeight, box.height - headHeight - first * rowHeight),
    x: party => centres.get(lanes.keyOf(party)),
  };
}

function toneOf(e) {
  if (isFailure(e.verb)) return 'bad';
  if (e.replies_to) return 'reply';
  return e.asks ? 'ask' : 'plain';
}

function arrow(e, y, { x, gutter, width }) {
  const from = x(e.from);
  const to = x(e.to);
  const tone = toneOf(e);
  const isLoop = from === to;
  const path = isLoop ? `M${from} ${y + 20}h20v9h-16` : `M${from} ${y + 26}H${to + Math.sign(from - to) * 4}`;
  const took = e.took_ns ? `  ${span(e.took_ns)}` : '';
  const room = Math.min(width - gutter - 12, Math.max(Math.abs(to - from) - 16, leastLabelWidth));
  const label = clip(`${e.verb} ${e.content ?? ''}`, Math.floor(room / characterWidth) - took.length) + took;
  const half = (label.length * characterWidth) / 2 + 6;
  const middle = Math.min(width - half, Math.max(gutter + half, (from + to) / 2));
  return [
    h('path.arrow', { class: tone, 'marker-end': `url(#head-${tone})`, d: path }),
    h('text.label', { x: middle, y: y + (isLoop ? 15 : 19) }, label),
  ];
}

function note(e, y, { gutter, width }) {
  const room = Math.floor((width - gutter - 16) / characterWidth);
  return [
    e.mark && h('line.gap', { x2: width, y1: y + 5, y2: y + 5 }),
    h('text.note', { x: gutter + 8, y: y + 24 }, clip(e.note, room)),
  ];
}

// A bar on the answerer's lane joins a question to its first reply.
function bars(index, selected, { first, shown, height, x }) {
  const y = entry => (index.get(entry) - first) * rowHeight + 26;
  const byQuestion = new Map();
  const draw = (question, answerer) => {
    if (!index.has(question) || !index.has(question.reply)) return;
    const top = Math.max(-9, y(question));
    const bottom = Math.min(height + 9, y(question.reply));
    const isSelected = selected === question || selected === question.reply;
    byQuestion.set(question, h('rect.bar', { class: isSelected && 'selected', x: x(answerer) - 4, y: top, width: 8, height: bottom - top, rx: 2 }));
  };
  for (const e of shown) {
    if (e.reply) draw(e, e.to);
    if (e.question?.reply === e) draw(e.question, e.from);
  }
  return [...byQuestion.values()];
}

function emphasis(e, selected) {
  if (e === selected) return 'selected';
  return selected && (e === selected.question || e.question === selected) && 'related';
}

// view has the rows, the index of each, and their lanes. box has the size and the scroll.
export function diagram(view, box, selected, onSelect) {
  const layout = layOut(view, box);
  const { first, shown, gutter, laneWidth, centres, width, height } = layout;
  const head = lane => h('div', { title: lane.title, css: `width:${laneWidth}px` }, h('strong', lane.name), h('span.muted', lane.host));
  const row = (e, i) => h('g.row', { class: emphasis(e, selected), onclick: () => onSelect(e) },
    h('rect', { y: i * rowHeight, width, height: rowHeight }),
    gutter > 0 && h('text.time', { x: 12, y: i * rowHeight + 24 }, entryTime(e)),
    e.message ? arrow(e, i * rowHeight, layout) : note(e, i * rowHeight, layout));
  return [
    h('div.lanes', { css: `width:${width}px;height:${headHeight}px;padding-left:${gutter}px` }, shownLanes.map(head)),
    h('div.rows', { css: `width:${width}px;height:${view.rows.length * rowHeight}px` },
      h('svg', { width, height, css: `top:${first * rowHeight}px` },
        arrowheads('plain', 'ask', 'reply', 'bad'),
        h('g', [...centres.values()].map(x => h('line.lifeline', { x1: x, x2: x, y2: height }))),
        h('g', bars(view.index, selected, layout)),
        h('g', shown.map(row)))),
  ];
}
