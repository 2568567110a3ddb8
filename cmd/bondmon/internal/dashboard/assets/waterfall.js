// The waterfall of one request. bondmon lays it out, as it does for a terminal.

import { h } from './dom.js';
import { count, duration, plural, span, splitName } from './format.js';
import { alarm, pill } from './parts.js';
import { took } from './requests.js';
import { Polled } from './state.js';

export const maxSteps = 500;
const shortLength = 10;
const maxIndent = 12;
const maxNamedCuts = 4;
const parts = [['queued', 'In the queue'], ['handler', 'In the handler'], ['waiting', 'Waiting for others'], ['disk', 'Waiting for the disk']];

const layout = new Polled(5000);

const timeIn = (step, part) => step[`${part}_ns`];
const placed = ({ left, width }) => `left:${100 * left}%;width:${100 * width}%`;

function bar(row, cuts) {
  const spent = parts.filter(([part]) => timeIn(row, part) > 0);
  return h('div.track',
    cuts.length <= 4 * maxNamedCuts && cuts.map(cut => h('i.cut', { css: placed(cut) })),
    h('div.spent', { css: placed(row) }, spent.map(([part]) => h('i', { class: part, css: `flex-grow:${1000 * timeIn(row, part) / took(row)}` }))));
}

function stepRow(row, cuts, emphasis) {
  const indent = { css: `padding-left:${14 + 12 * Math.min(row.depth, maxIndent)}px` };
  if (row.missing) {
    return h('tr.step.missing', { class: emphasis }, h('td.muted', { ...indent, colspan: 7 }, 'A step that is still running, or was not seen, led to these:'));
  }
  const [name, host] = splitName(row.object);
  const classes = [emphasis, row.slowest && 'slowest', row.code && 'failed'].filter(Boolean).join(' ');
  return h('tr.step', { class: classes, title: `${row.caller} → ${row.object}: ${row.way} ${row.operation}, ${duration(row.start_ns)} after the start` },
    h('td', indent, h('div.what',
      h('span.name', h('strong', row.operation), ` ${name}`, h('span.muted', host && `@${host}`)),
      row.way !== 'call' && pill(row.way), row.slowest && pill('slowest', 'warn'), row.code && pill(row.code, 'bad'))),
    h('td', bar(row, cuts)),
    h('td.number', span(took(row))),
    parts.map(([part]) => h('td.number.part.muted', span(timeIn(row, part)))));
}

// emphases marks the chosen message's step, and fades those that it did not lead to.
function emphases(rows, id) {
  const first = rows.findIndex(row => row.id === id);
  if (first < 0) return [];
  const after = rows.findIndex((row, i) => i > first && row.depth <= rows[first].depth);
  const isCaused = i => i > first && (after < 0 || i < after);
  return rows.map((_, i) => (i === first ? 'selected' : !isCaused(i) && 'unrelated'));
}

function stepTable({ rows, cuts }, id) {
  const emphasis = emphases(rows, id);
  const cutName = cut => h('span', { css: `left:${100 * (cut.left + cut.width / 2)}%` }, `${span(cut.idle_ns)} idle`);
  const longestCuts = cuts.toSorted((a, b) => b.idle_ns - a.idle_ns).slice(0, maxNamedCuts);
  const namedCuts = longestCuts.filter((cut, i) => longestCuts.slice(0, i).every(other => Math.abs(other.left - cut.left) > 0.3));
  return h('table',
    h('thead', h('tr',
      h('th.name', 'Step'), h('th.axis', h('div.track', namedCuts.map(cutName))), h('th.number', 'Time'),
      parts.map(([part]) => h('th.number.part', part)))),
    h('tbody', rows.map((row, i) => stepRow(row, cuts, emphasis[i]))));
}

function summary({ rows, length_ns }) {
  const known = rows.filter(row => !row.missing);
  const whole = `${plural(known.length, 'step')} in ${duration(length_ns)}.`;
  const slowest = known.find(row => row.slowest);
  if (!slowest) return whole;
  const unexplained = slowest.own_ns - (took(slowest) - slowest.waiting_ns);
  const ownTime = ([part]) => (part === 'waiting' ? unexplained : timeIn(slowest, part));
  const most = parts.reduce((a, b) => (ownTime(b) > ownTime(a) ? b : a));
  return `${whole} The slowest is ${slowest.operation} at ${slowest.object}, with ${duration(ownTime(most))} ${most[1].toLowerCase()}.`;
}

// In a long waterfall, these lead to the steps that matter most.
function shortcuts({ rows }) {
  const scrollTo = mark => document.querySelector(`#waterfall tr.${mark}`).scrollIntoView({ block: 'nearest' });
  const shortcut = (mark, label) => h('button.pill', { onclick: () => scrollTo(mark) }, label);
  return rows.length > shortLength && [shortcut('slowest', 'Go to it'), rows.some(row => row.code) && shortcut('failed', 'Go to the first failure')];
}

// whyMissing lists the reasons why the recording may lack steps that came after a time.
export function whyMissing(recording, since) {
  const isLater = note => new Date(note.at) >= new Date(since);
  const gap = recording.entries.findLast(e => e.mark === 'gap' && isLater(e));
  const notes = recording.requests.caveats.filter(note => note.mark === 'no-steps' || isLater(note));
  return [gap, ...notes].filter(Boolean).map(({ note }) => note);
}

// waterfall draws a request. id is that of the chosen message's step, if a message was chosen.
export function waterfall({ request, id }, recording, onClose) {
  const steps = request.steps.slice(0, maxSteps);
  const { result, error } = layout.read(request, { op: 'waterfall', steps });
  const leftOut = request.dropped + request.steps.length - steps.length;
  const reasons = whyMissing(recording, request.first.at);
  return h('section.card', { id: 'waterfall', key: request.root, tabindex: 0, 'aria-label': 'Steps of the request' },
    h('header',
      h('h2', `${request.first.operation} at ${request.first.object}`),
      h('div.key', parts.map(([part, meaning]) => h('span', h('i', { class: part }), meaning))),
      h('button.close', { 'aria-label': 'Close the waterfall', onclick: onClose }, '×')),
    h('div.remarks',
      result && h('p', summary(result), shortcuts(result), request.first.trace && h('span.muted', ` Trace ${request.first.trace}`)),
      leftOut > 0 && h('p.caveat', `${count(leftOut)} more are left out.`),
      reasons.length > 0 && h('p.caveat', `Steps may be missing (${reasons.join('; ')}).`),
      error && alarm(error)),
    result && stepTable(result, id));
}
