// A small line chart of an executable's history.

import { h } from './dom.js';
import { clock } from './format.js';
import { change } from './state.js';

const [width, height, left, top, bottom] = [340, 132, 62, 10, 110];
const pollGap = 3500; // ms; a longer one breaks the line
let pointer = null; // the time under the mouse, shared by all charts

function ceiling(value, base) {
  if (value <= 0) return 1;
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  return unit * [1, 2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600, base].find(step => step * unit >= value * 0.9999);
}

// series is a list of [label, field of a point]. Bytes round to powers of 1024.
export function chart(title, points, series, format, base = 1000) {
  const times = points.map(p => Date.parse(p.at));
  const end = times.at(-1) ?? 0;
  const reach = Math.max(30_000, end - (times[0] ?? 0));
  const most = ceiling(Math.max(0, ...points.flatMap(p => series.map(([, field]) => p[field]))), base);
  const x = time => width - ((end - time) / reach) * (width - left);
  const y = value => bottom - (value / most) * (bottom - top);
  const line = field => points.map((p, i) => `${i && times[i] - times[i - 1] < pollGap ? 'L' : 'M'}${x(times[i]).toFixed(1)} ${y(p[field]).toFixed(1)}`).join('');
  const shown = pointer === null ? points.length - 1 : Math.max(0, times.findLastIndex(time => time <= pointer + 500));
  const point = event => {
    const box = event.currentTarget.getBoundingClientRect();
    pointer = end - ((box.right - event.clientX) / box.width) * (width / (width - left)) * reach;
  };
  return h('section.card.chart',
    h('header', h('h2', title), h('div.legend', series.map(([label, field], i) =>
      h('span', h('i', { class: `series-${i}` }), `${label} `, h('b', points.length ? format(points[shown][field]) : '–'))))),
    h('svg', { viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': title, onpointermove: change(point), onpointerleave: change(() => { pointer = null; }) },
      [0, 0.5, 1].map(part => [
        h('line.grid', { x1: left, x2: width, y1: y(part * most), y2: y(part * most) }),
        h('text', { x: left - 6, y: y(part * most) + 3, 'text-anchor': 'end' }, part && points.length ? format(part * most) : '0')]),
      h('text', { x: left, y: height - 4 }, `${Math.round(reach / 1000)} s ago`),
      h('text', { x: width, y: height - 4, 'text-anchor': 'end' }, pointer === null ? 'now' : clock(times[shown]).slice(0, 8)),
      series.map(([, field], i) => h('path', { class: `series-${i}`, d: line(field) })),
      pointer !== null && points.length > 0 && h('line.cursor', { x1: x(times[shown]), x2: x(times[shown]), y1: top, y2: bottom })));
}
