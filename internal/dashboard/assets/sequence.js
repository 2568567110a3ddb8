// The sequence view: its controls, its scrolling, and the chosen message.

import { h } from './dom.js';
import { clock, count, plural, span } from './format.js';
import { ask } from './socket.js';
import { change, redraw, state } from './state.js';
import { alarm, empty, heading, kqml, party, pill } from './parts.js';
import { diagram, headHeight, lanesOf, rowHeight } from './diagram.js';
import { clear, halt, open, recording, restart, run, save } from './recording.js';

let filter = '';
let pattern = '';
let withUpkeep = false;
let selected = null;
let following = true; // the view keeps to the newest row
let filtered = {};
const box = { top: 0, width: 900, height: 600 };

const scroller = () => document.getElementById('diagram');
const isUpkeep = e => /^directory(\.central)?@/i.test(e.from) || /^directory(\.central)?@/i.test(e.to);

// visible applies the filter, which keeps a question and its replies together.
function visible() {
  const key = [recording.version, recording.lost, withUpkeep, filter].join();
  if (filtered.key === key) return filtered;
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const holds = e => e && words.every(word => (e.text ??= `${e.from} ${e.to} ${e.message}`.toLowerCase()).includes(word));
  const wanted = e => !words.length || [e, recording.bySeq.get(e.answers), recording.bySeq.get(e.reply)].some(holds);
  const rows = recording.entries.filter(e => e.note || ((withUpkeep || !isUpkeep(e)) && wanted(e)));
  filtered = { key, rows, lanes: lanesOf(rows), index: new Map(rows.map((e, i) => [e.seq, i])) };
  return filtered;
}

function select(entry) {
  [selected, following] = [entry, false];
  redraw();
  if (entry.message) ask({ op: 'pretty', text: entry.message }).then(change(({ result }) => { entry.pretty = result; }));
  const [element, i] = [scroller(), visible().index.get(entry.seq)];
  if (i !== undefined) element.scrollTop = Math.min(i * rowHeight, Math.max(element.scrollTop, (i + 1) * rowHeight + headHeight - box.height));
}

function pause() {
  if (recording.file) return;
  halt();
  recording.paused = !recording.paused;
  following ||= !recording.paused;
}

const reset = (action, follow) => change(event => {
  [selected, following] = [null, follow];
  action(event);
});

function tools(rows) {
  const choose = reset(({ target }) => {
    if (target.files[0]) open(target.files[0]);
    target.value = '';
  }, false);
  return [
    recording.file ? h('button.primary', { onclick: reset(() => restart(), true) }, 'Back to live') : [
      h('button', { id: 'pause', class: recording.paused && 'primary', onclick: change(pause) }, recording.paused ? 'Resume' : 'Pause'),
      h('button', { onclick: reset(clear, true) }, 'Clear')],
    h('button', { id: 'save', disabled: !rows.length, onclick: () => save(rows) }, 'Save'),
    h('button', { onclick: () => document.getElementById('file').click() }, 'Open…'),
    h('input', { id: 'file', type: 'file', hidden: true, onchange: choose }),
  ];
}

const filters = () => h('form.tools', { onsubmit: reset(event => { event.preventDefault(); restart({ pattern }); }, true) },
  h('input.grow', { id: 'filter', type: 'search', placeholder: 'Filter by name or text', 'aria-label': 'Filter', 'data-search': true, value: filter,
    oninput: change(event => { filter = event.target.value; }), onkeydown: event => event.key !== 'Enter' }),
  !recording.file && [
    h('input.code.grow', { id: 'pattern', placeholder: 'Pattern, e.g. (achieve &key :content (add . *))', 'aria-label': 'Pattern to trace', value: pattern, oninput: event => { pattern = event.target.value; } }),
    h('button', { title: 'The executables then send only what matches' }, 'Apply')],
  h('label', h('input', { type: 'checkbox', checked: withUpkeep, onchange: change(event => { withUpkeep = event.target.checked; }) }), 'Directory traffic'));

function status(rows) {
  const source = recording.file ? pill(recording.file) : recording.paused ? pill('paused', 'warn')
    : recording.tracing.length ? pill(`tracing ${plural(recording.tracing.length, 'executable')}`, 'good') : pill('not tracing');
  return [source, ` ${count(rows.length)} of ${count(recording.entries.length)} shown `, recording.lost > 0 && pill(`${count(recording.lost)} lost`, 'warn')];
}

function detail(e) {
  const other = recording.bySeq.get(e.answers || e.reply);
  const took = e.answers ? e.took_ns : other?.took_ns;
  const facts = [['From', e.from && party(e.from)], ['To', e.to && party(e.to)], ['At', clock(e.at)], ['Answered in', took && span(took)]];
  return h('aside.card', { id: 'detail' },
    h('header', h('h2', e.verb ?? 'Note'), h('button.close', { 'aria-label': 'Close', onclick: change(() => { selected = null; }) }, '×')),
    h('div.body.stack',
      h('dl', facts.filter(([, value]) => value).map(([name, value]) => [h('dt', name), h('dd', value)])),
      e.note ? h('p', e.note) : kqml(e.pretty ?? e.message),
      other ? h('div', h('button', { onclick: () => select(other) }, e.answers ? 'Show the question' : 'Show the reply')) : e.asks && h('p.muted', 'No reply has been seen.')));
}

function nothing() {
  if (recording.entries.length && filter) return empty('Nothing matches the filter');
  if (recording.file) return empty(recording.error ? 'Nothing to show' : 'Reading…', 'bondmon opens saved traces, KQML files and TRIPS facilitator logs.');
  return empty('No messages yet', 'They appear here as they are sent. Try one from the console, or open a saved trace or a facilitator.log.');
}

function scrolled({ target }) {
  if (Math.abs(target.scrollTop - box.top) < 1) return; // drawn has set it
  box.top = target.scrollTop;
  following = !selected && target.scrollHeight - box.top - box.height < rowHeight;
}

export function draw() {
  if (state.online) run();
  const { rows, lanes, index } = visible();
  const end = Math.max(0, rows.length * rowHeight + headHeight - box.height);
  box.top = following ? end : Math.min(end, scroller()?.scrollTop ?? box.top);
  return [
    heading('Sequence', status(rows), tools(rows)),
    filters(),
    h('div.notice', recording.error && alarm(recording.error)),
    h('div.split',
      h('section.card', { id: 'diagram', tabindex: 0, 'aria-label': 'Messages', onscroll: change(scrolled) },
        rows.length ? diagram({ rows, lanes, index, box, selected, onSelect: select }) : nothing()),
      selected && detail(selected)),
  ];
}

export function drawn() {
  const element = scroller();
  if (!element) return;
  if (Math.abs(element.scrollTop - box.top) >= 1) element.scrollTop = box.top;
  if (element.clientWidth === box.width && element.clientHeight === box.height) return;
  [box.width, box.height] = [element.clientWidth, element.clientHeight];
  redraw();
}

export function press(key) {
  const { rows, index } = visible();
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[key];
  if (key === 'p') pause();
  else if (key === 'Escape') selected = null;
  else if (key === 'End') [selected, following] = [null, true];
  else if (step && rows.length) select(index.has(selected?.seq) ? rows[index.get(selected.seq) + step] ?? selected : rows.at(following ? -1 : Math.ceil(box.top / rowHeight)));
  else return false;
  return true;
}
