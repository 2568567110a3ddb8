// The states of a subprotocol, in a column. A step to the next state goes straight down; any
// other that goes on curves to the right, and one that goes back, to the left.

import { h } from './dom.js';
import { clip } from './format.js';
import { arrowheads } from './parts.js';

const [width, boxWidth, boxHeight, pitch, margin] = [350, 116, 28, 62, 4];
const [middle, left, right] = [width / 2, (width - boxWidth) / 2, (width + boxWidth) / 2];
const centre = i => margin + boxHeight / 2 + i * pitch;

// arrows has one for each pair of states, with the operations that lead from one to the other.
function arrows(s) {
  const place = name => s.states.findIndex(other => other.toLowerCase() === name.toLowerCase());
  const pairs = new Map();
  for (const op of s.operations ?? []) {
    for (const step of op.steps ?? []) {
      const [from, to] = [place(step.from), place(step.to)];
      if (!pairs.has(`${from} ${to}`)) pairs.set(`${from} ${to}`, { from, to, names: [] });
      pairs.get(`${from} ${to}`).names.push(op.name);
    }
  }
  return [...pairs.values()].filter(({ from, to }) => from >= 0 && to >= 0);
}

// course gives an arrow's path, and where its label starts or ends.
function course(from, to) {
  const [start, end] = [centre(from), centre(to)];
  if (to === from + 1) return { d: `M${middle} ${start + boxHeight / 2}V${end - boxHeight / 2 - 1}`, x: middle + 8, y: (start + end) / 2 + 4, anchor: 'start' };
  if (to === from) return { d: `M${right} ${start - 7}c26 -10 26 24 2 14`, x: right + 26, y: start + 4, anchor: 'start' };
  const [side, edge] = to > from ? [1, right] : [-1, left];
  const reach = side * Math.min(14 + 24 * Math.abs(to - from), left);
  const off = 6 * Math.sign(to - from);
  return {
    d: `M${edge} ${start + off}C${edge + reach} ${start + off} ${edge + reach} ${end - off} ${edge + side * 2} ${end - off}`,
    x: edge + side * 8, y: start - off + 4, anchor: side > 0 ? 'start' : 'end',
  };
}

export function machine(s, now) {
  const current = s.states.findIndex(name => name.toLowerCase() === now?.toLowerCase());
  const arrow = ({ from, to, names }) => {
    const { d, x, y, anchor } = course(from, to);
    const tone = from === current ? 'ask' : 'plain';
    return h('g.step', { class: tone }, h('title', `${names.join(', ')}: ${s.states[from]} → ${s.states[to]}`),
      h('path', { d, 'marker-end': `url(#head-${tone})` }), h('text', { x, y, 'text-anchor': anchor }, clip(names.join(', '), to === from + 1 ? 26 : 15)));
  };
  const box = (name, i) => h('g.state', { class: i === current && 'now' }, h('title', name),
    h('rect', { x: left, y: centre(i) - boxHeight / 2, width: boxWidth, height: boxHeight, rx: boxHeight / 2 }),
    h('text.name', { x: middle, y: centre(i) + 4 }, clip(name, 13)));
  return h('svg.machine', { viewBox: `0 0 ${width} ${centre(s.states.length - 1) + boxHeight / 2 + margin}`, role: 'img', 'aria-label': `The states of ${s.name}` },
    arrowheads('plain', 'ask'), arrows(s).map(arrow), s.states.map(box));
}
