// An object's subprotocols as it describes them, with a form for each operation.

import { h } from './dom.js';
import { ask, stream } from './socket.js';
import { Polled, change, redraw, state } from './state.js';
import { alarm, pill } from './parts.js';
import { compose, replyRow } from './console.js';
import { machine } from './machine.js';

const mostReplies = 50;
const descriptions = new Polled();
let form = null; // the one that is open

const sameName = (a, b) => a.toLowerCase() === b?.toLowerCase();

function closeForm() {
  form?.stop?.();
  form = null;
}

// A subscription must not outlive the sight of it.
addEventListener('hashchange', closeForm);

// fill resolves to the message, or to nothing if a field is wrong.
async function fill(f) {
  const { result, error } = await ask({ op: 'fill', object: f.object, form: { subprotocol: f.subprotocol, operation: f.operation, typed: f.typed } });
  f.stop?.();
  Object.assign(f, { error, replies: [], stop: null });
  redraw();
  return f === form && result;
}

async function send(f) {
  const text = await fill(f);
  if (!text) return;
  const onReply = reply => { f.replies = [...f.replies.slice(1 - mostReplies), reply]; };
  f.stop = stream({ op: 'send', executable: f.executable, text }, change(onReply), change(error => Object.assign(f, { error, stop: null })));
}

function field(f, { name, type, required, doc }) {
  const props = { name, required, value: f.typed[name] ?? '', oninput: event => { f.typed[name] = event.target.value; } };
  const input = type === 'boolean' ? h('select', props, ['', 'true', 'false'].map(value => h('option', { value }, value)))
    : type === 'string' ? h('textarea.code', { ...props, rows: 1, spellcheck: 'false' })
      : h('input.code', { ...props, autocomplete: 'off', spellcheck: 'false' });
  return h('label', h('span', h('code', name), ` ${type}${required ? ', required' : ''}`), input, doc && h('small', doc));
}

function formCard(f) {
  const op = f.operation;
  const submit = event => {
    event.preventDefault();
    send(f);
  };
  const toConsole = async () => {
    const text = await fill(f);
    if (text) compose(f.executable, text);
  };
  return h('form.call', { key: `${f.subprotocol} ${op.name}`, onsubmit: submit },
    h('p', h('code', op.verb), ' ', op.doc),
    (op.arguments ?? []).map(argument => field(f, argument)),
    op.result && op.result !== '(record)' && h('p.muted', 'Answers with ', h('code', op.result)),
    !state.read_only && h('div.tools',
      h('button.primary', op.verb === 'subscribe' ? 'Subscribe' : 'Send'),
      f.stop && h('button', { type: 'button', onclick: change(() => { f.stop(); f.stop = null; }) }, 'Stop'),
      h('button', { type: 'button', onclick: toConsole }, 'Edit in the console')),
    f.replies.length > 0 && h('div.replies', f.replies.map(replyRow)),
    f.error && alarm(f.error));
}

function subprotocol(e, object, s, properties) {
  const now = properties.find(p => sameName(p.name, s.property))?.value.replace(/^"|"$/g, '');
  const isOpen = op => form?.subprotocol === s.name && form.operation.name === op.name;
  const toggle = op => change(() => {
    const opens = !isOpen(op);
    closeForm();
    if (opens) form = { executable: e.name, object, subprotocol: s.name, operation: op, typed: Object.create(null), replies: [] };
  });
  const button = op => h('button.pill', {
    'aria-expanded': String(isOpen(op)), title: op.doc, onclick: toggle(op),
    class: op.steps && !op.steps.some(step => sameName(step.from, now)) && 'untimely',
  }, op.name);
  return h('section.subprotocol',
    h('p', h('strong', s.name), ' ', h('span.muted', s.doc)),
    s.states && machine(s, now),
    h('div.tools', (s.operations ?? []).map(button)),
    form?.subprotocol === s.name && formCard(form));
}

// described falls back on the names that the resident gave, as a busy object describes nothing.
export function described(e, found, properties) {
  const { result } = descriptions.read(`${found.name}@${e.name}`, { op: 'describe', executable: e.name, object: found.name });
  descriptions.period = result ? 60_000 : 1000; // each question counts among the object's own
  if (result) return result.map(s => subprotocol(e, found.name, s, properties));
  return found.subprotocols.map(s => h('section.subprotocol', h('strong', s.name), h('div.tools', (s.operations ?? []).map(op => pill(op.name)))));
}
