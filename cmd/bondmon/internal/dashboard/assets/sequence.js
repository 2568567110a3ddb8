// The sequence view: its controls, its scrolling, and the choice of a row.

import { h } from './dom.js';
import { count, plural } from './format.js';
import { ask } from './socket.js';
import { change, redraw, state } from './state.js';
import { alarm, empty, heading, pill } from './parts.js';
import { detail } from './detail.js';
import { diagram, rowHeight } from './diagram.js';
import { requestLists } from './requestlists.js';
import { Rows } from './rows.js';
import { openFile, saveFile } from './tracefile.js';
import { applyPattern, pause, resume, run, tracer } from './tracer.js';
import { waterfall } from './waterfall.js';

const view = new Rows();
const filter = { text: '', withUpkeep: false };
let typedPattern = '';
let file = null; // what is shown in place of the live trace
let opening = null; // the file that is being read
let failure = null; // why the last Apply, Open or Save did nothing
let selected = null;
let isNewlySelected = false;
let shownRequest = null; // the request in the waterfall, and the id of the selected message's step
let isListingRequests = false;

const recording = () => (file ?? tracer).recording;
const scroller = () => document.getElementById('diagram');

function select(entry) {
  selected = entry;
  shownRequest = null;
  isNewlySelected = true;
  view.following = false;
  redraw();
  if (entry.message) ask({ op: 'pretty', text: entry.message }).then(change(({ result }) => { entry.pretty = result; }));
}

function deselect() {
  selected = null;
  shownRequest = null;
}

function chooseRequest(request) {
  selected = null;
  shownRequest = { request };
}

// A message's panel covers the lists, so then they are uncovered.
function toggleLists() {
  isListingRequests = !isListingRequests || selected !== null;
  selected = null;
}

function closePanel() {
  if (!selected && !shownRequest) isListingRequests = false;
  deselect();
}

function follow() {
  deselect();
  view.following = true;
}

// show turns to a file from its start, or to the end of the live trace if given null.
function show(opened) {
  file = opened;
  failure = null;
  deselect();
  filter.text = '';
  view.following = !file;
  view.box.top = 0;
}

function backToLive() {
  show(null);
  resume();
}

// attempt runs something that may be refused, and shows why if it is.
async function attempt(outcome, action) {
  failure = null;
  redraw();
  try {
    await action();
  } catch (error) {
    failure = `${outcome}: ${error.message}`;
  }
  redraw();
}

function open({ target }) {
  const chosen = target.files[0];
  target.value = '';
  if (!chosen) return;
  opening = chosen;
  attempt(`${chosen.name} was not opened`, async () => {
    try {
      const opened = await openFile(chosen);
      if (opening === chosen) show(opened);
    } finally {
      if (opening === chosen) opening = null;
    }
  });
}

function apply(event) {
  event.preventDefault();
  attempt('The pattern was not applied', async () => {
    await applyPattern(typedPattern);
    follow();
  });
}

const save = (entries, requests) => attempt('The trace was not saved', () => saveFile([...entries, ...recording().requests.caveats], requests));
const saveAll = () => save(recording().entries, recording().requests.all());

function saveShown() {
  const requests = new Set(view.rows.map(row => recording().requests.of(row)?.request).filter(Boolean));
  save([{ note: `saved with the filter: ${filter.text.trim()}` }, ...view.rows], [...requests]);
}

function togglePause() {
  if (file) return;
  if (tracer.paused) {
    resume();
    view.following = true;
  } else {
    pause();
  }
}

function clear() {
  tracer.recording.clear();
  failure = null;
  follow();
}

const liveTools = () => [
  h('button', { id: 'pause', class: tracer.paused && 'primary', onclick: change(togglePause) }, tracer.paused ? 'Resume' : 'Pause'),
  h('button', { onclick: change(clear) }, 'Clear'),
];

const tools = () => [
  h('button', { id: 'list-requests', onclick: change(toggleLists) }, 'Slowest and failed'),
  file ? h('button.primary', { onclick: change(backToLive) }, 'Back to live') : liveTools(),
  h('button', { onclick: () => document.getElementById('file').click() }, 'Open…'),
  h('input', { id: 'file', type: 'file', hidden: true, onchange: open }),
  h('button', { id: 'save', disabled: !recording().messages, onclick: saveAll }, 'Save all'),
  filter.text.trim() !== '' && h('button', { id: 'save-shown', disabled: !view.messages, onclick: saveShown }, `Save ${count(view.messages)} shown`),
];

const filterField = () => h('input.grow', {
  id: 'filter', type: 'search', placeholder: 'Filter by name or text', 'aria-label': 'Filter', 'data-search': true, value: filter.text,
  oninput: change(event => { filter.text = event.target.value; }),
});

const patternForm = () => h('form.tools', { onsubmit: apply },
  h('input.code.grow', {
    id: 'pattern', placeholder: 'Pattern: a word, or (achieve &key :content (add . *))', 'aria-label': 'Pattern to trace', value: typedPattern,
    oninput: event => { typedPattern = event.target.value; },
  }),
  h('button', { title: 'From then on, only what matches is traced' }, 'Apply'));

const upkeepSwitch = () => h('label',
  h('input', { type: 'checkbox', checked: filter.withUpkeep, onchange: change(event => { filter.withUpkeep = event.target.checked; }) }),
  'Directory traffic');

function source() {
  if (opening) return pill(`reading ${opening.name}…`);
  if (file) return pill(file.name);
  if (tracer.paused) return pill('paused', 'warn');
  if (!tracer.tracing.length) return pill('not tracing');
  return pill(`tracing ${plural(tracer.tracing.length, 'executable')}${tracer.pattern && ' by a pattern'}`, 'good');
}

function status() {
  const { messages, lost } = recording();
  return [source(), ` ${count(view.messages)} of ${count(messages)} shown `, lost > 0 && pill(`${count(lost)} lost`, 'warn')];
}

function contents() {
  if (!view.messages && recording().messages && filter.text.trim()) return empty('Nothing matches the filter');
  if (view.rows.length) return diagram(view, view.box, selected, select);
  if (file) return empty('Nothing to show', 'This file holds only directory traffic.');
  return empty('No messages yet', 'They appear here as they are sent. Try one from the console, or open a saved trace or a facilitator.log.');
}

function scrolled({ target }) {
  if (Math.abs(target.scrollTop - view.box.top) < 1) return; // It was drawn that scrolled.
  view.box.top = target.scrollTop;
  const isAtEnd = target.scrollHeight - target.scrollTop - target.clientHeight < rowHeight;
  view.following = isAtEnd && !selected;
}

function panel() {
  if (selected) return detail(selected, recording(), select, change(deselect));
  return isListingRequests && requestLists(recording().requests, shownRequest?.request, change(chooseRequest), change(toggleLists));
}

// A message's step may end after the message is chosen.
function findRequest() {
  if (selected) shownRequest ??= recording().requests.of(selected);
}

export function draw() {
  if (state.online) run();
  view.update(recording(), filter);
  findRequest();
  const faults = [failure, (file ?? tracer).error].filter(Boolean);
  const isBehind = !file && !view.following && !selected && !isListingRequests;
  return [
    heading('Sequence', status(), tools()),
    h('div.tools.filters', filterField(), upkeepSwitch(), !file && patternForm()),
    h('div.notice.stack', faults.map(fault => alarm(fault))),
    h('div.split',
      h('section.card', { id: 'diagram', tabindex: 0, 'aria-label': 'Messages', onscroll: change(scrolled) }, contents()),
      isBehind && h('button.primary', { id: 'newest', onclick: change(follow) }, 'Follow the newest'),
      panel()),
    shownRequest && waterfall(shownRequest, recording(), change(deselect)),
  ];
}

export function drawn() {
  const element = scroller();
  if (!element) return;
  const { box } = view;
  if (element.clientWidth !== box.width || element.clientHeight !== box.height) {
    box.width = element.clientWidth;
    box.height = element.clientHeight;
    if (selected) view.reveal(selected); // A waterfall may have taken its room.
    redraw();
  }
  if (isNewlySelected) { // The panel has just taken its room, which in a narrow window is the diagram's.
    isNewlySelected = false;
    view.reveal(selected);
    element.parentElement.scrollIntoView({ block: 'nearest' });
    redraw();
  }
  if (Math.abs(element.scrollTop - box.top) >= 1) element.scrollTop = box.top;
}

export function press(key) {
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[key];
  if (key === 'p') togglePause();
  else if (key === 'r') toggleLists();
  else if (key === 'Escape') closePanel();
  else if (key === 'End') follow();
  else if (step && view.rows.length) select(view.beside(selected, step));
  else return false;
  return true;
}
