// An object's subprotocols as it describes them, with a form for each operation.

import { h } from './dom.js';
import { ask, stream } from './socket.js';
import { Polled, change, redraw, state } from './state.js';
import { alarm, pill } from './parts.js';
import { compose, replyRow } from './console.js';
import { typeHint } from './hints.js';
import { once } from './once.js';
import { machine } from './machine.js';

const mostReplies = 50;
let descriptions = new Polled();
let form = null; // the one that is open

const sameName = (a, b) => a.toLowerCase() === b?.toLowerCase();

function closeForm() {
  form?.stop?.();
  form = null;
}

// resetForms drops all that is known of an object's operations, and ends any subscription.
export function resetForms() {
  closeForm();
  descriptions = new Polled();
}

function stop(f) {
  f.stop?.();
  f.stop = null;
  f.waiting = false;
}

// fill resolves to the message, or to nothing if a field is wrong or the form has been closed.
async function fill(f) {
  const object = `${f.object}@${f.executable}`; // The bare name may belong to another executable's object.
  const { result, error } = await ask({ op: 'fill', object, form: { subprotocol: f.subprotocol, operation: f.operation, typed: f.typed } });
  f.error = error;
  redraw();
  return f === form && result;
}

// send does nothing while the form waits for the first reply to its last message.
async function send(f) {
  if (f.waiting) return;
  stop(f);
  f.waiting = true;
  f.replies = [];
  redraw();
  const text = await fill(f);
  if (!text) {
    f.waiting = false;
    return;
  }
  const onReply = reply => {
    f.waiting = false;
    f.replies = [...f.replies.slice(1 - mostReplies), reply];
  };
  const onEnd = error => {
    stop(f);
    f.error = error;
  };
  f.stop = stream({ op: 'send', executable: f.executable, text }, change(onReply), change(onEnd));
}

function control(type, props) {
  if (type === 'boolean') return h('select', props, ['', 'true', 'false'].map(value => h('option', { value }, value)));
  if (type === 'string') return h('textarea.code', { ...props, rows: 1, spellcheck: 'false' });
  return h('input.code', { ...props, autocomplete: 'off', spellcheck: 'false' });
}

function field(f, { name, type, required, doc }) {
  const plainType = type.replace(/^\(optional (.*)\)$/, '$1');
  const hint = typeHint(plainType);
  return h('label',
    h('span', h('code', name), ` ${type}${required ? ', required' : ''}`),
    control(plainType, { name, required, value: f.typed[name] ?? '', oninput: event => { f.typed[name] = event.target.value; } }),
    doc && h('small', doc),
    hint && h('small.hint', hint));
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
  return h('form.call', { ...once, key: `${f.subprotocol} ${op.name}`, onsubmit: submit },
    h('p', h('code', op.verb), ' ', op.doc),
    (op.arguments ?? []).map(argument => field(f, argument)),
    op.result && op.result !== '(record)' && h('p.muted', 'Answers with ', h('code', op.result)),
    !state.read_only && h('div.tools',
      h('button.primary', { 'aria-disabled': f.waiting && 'true' }, op.verb === 'subscribe' ? 'Subscribe' : 'Send'),
      h('button', { type: 'button', onclick: toConsole }, 'Edit in the console'),
      f.stop && h('button', { type: 'button', onclick: change(() => stop(f)) }, 'Stop')),
    f.waiting && h('p.muted', { role: 'status' }, 'Waiting for a reply…'),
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
