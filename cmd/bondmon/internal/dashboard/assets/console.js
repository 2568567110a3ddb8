// A console that sends messages and shows their replies.

import { h } from './dom.js';
import { isFailure, span } from './format.js';
import { stream } from './socket.js';
import { change, executableNamed, go, redraw, state } from './state.js';
import { alarm, empty, heading, kqml, pill } from './parts.js';
import { Drafts } from './drafts.js';
import { once, submitOnEnter } from './once.js';

const [mostExchanges, mostReplies] = [30, 50];
const examples = [
  ['Status', '(ask-one :receiver resident :content (status))'],
  ['All properties', '(ask-all :receiver counter :content (get))'],
  ['Watch a property', '(subscribe :receiver counter :content (ask-one :content (get value)))'],
  ['Events', '(subscribe :receiver resident :content (events))'],
];

const exchanges = []; // newest first
const drafts = new Drafts();
let target = ''; // Once an executable is chosen, only the user changes it.

// compose opens the console on a message.
export function compose(executable, text) {
  target = executable;
  drafts.add(text);
  go('console');
  redraw();
}

function send(event) {
  event.preventDefault();
  if (!drafts.text.trim()) return;
  const exchange = { text: drafts.text, target, replies: [], received: 0, open: true };
  const onResult = result => {
    if (result.warning) {
      exchange.warning = result.warning;
      return;
    }
    exchange.received++;
    exchange.replies = [...exchange.replies.slice(1 - mostReplies), result];
  };
  const onEnd = error => {
    exchange.error = error;
    exchange.open = false;
  };
  exchange.stop = stream({ op: 'send', executable: target, text: exchange.text }, change(onResult), change(onEnd));
  exchanges.unshift(exchange);
  exchanges.splice(mostExchanges).forEach(old => old.stop());
  drafts.markSent();
}

// recall leaves an arrow key alone while the caret has a line to move to.
function recall(event) {
  const field = event.target;
  const older = event.key === 'ArrowUp';
  const ahead = older ? field.value.slice(0, field.selectionStart) : field.value.slice(field.selectionEnd);
  if (event.shiftKey || event.isComposing || ahead.includes('\n')) return;
  if (!drafts.step(older ? 1 : -1)) return;
  event.preventDefault();
  field.value = drafts.text;
}

function pressInMessage(event) {
  if (event.key === 'ArrowUp' || event.key === 'ArrowDown') recall(event);
  else submitOnEnter(event);
}

// targetChoice goes on showing a target that has left the list, rather than choose another.
function targetChoice() {
  target ||= state.executables.find(e => e.state === 'up')?.name ?? '';
  const listed = executableNamed(target);
  const option = (value, label) => h('option', { value }, label);
  return h('select', { id: 'target', required: true, value: listed?.name ?? target, onchange: change(event => { target = event.target.value; }) },
    state.executables.map(e => option(e.name, e.state === 'down' ? `${e.name} (dead)` : e.name)),
    !listed && option(target, target ? `${target} (gone)` : 'Choose…'));
}

export const replyRow = r => h('div.reply', kqml(r.pretty), pill(span(r.took_ns), isFailure(r.verb) ? 'bad' : 'good'));

const exchangeCard = x => h('section.card.exchange',
  h('header', kqml(x.text), h('div.tools', h('span.muted', `to ${x.target}`),
    x.open && h('button', { onclick: change(() => { x.stop(); x.open = false; }) }, 'Stop'))),
  h('div.body',
    x.received > x.replies.length && h('p.muted', `The last ${x.replies.length} of ${x.received} replies:`),
    x.replies.map(replyRow),
    x.warning && x.received === 0 && h('div.alarm.warn', { role: 'status' }, x.warning),
    x.error ? alarm(x.error) : x.received === 0 && h('p.muted', x.open ? 'Waiting for a reply…' : 'No reply.')));

export function draw() {
  const title = heading('Console', 'Send any KQML message. bondmon labels it, so that the replies come back here.');
  if (state.read_only) return [title, h('section.card', empty('Sending is turned off', 'bondmon was started with ', h('code', '--read-only'), '.'))];
  return [
    title,
    h('form.card.body.stack', { ...once, onsubmit: change(send) },
      h('textarea.code', {
        id: 'message', rows: 3, spellcheck: 'false', 'aria-label': 'Message', 'data-search': true, placeholder: '(ask-one :receiver counter :content (get value))',
        value: drafts.text, oninput: change(event => drafts.edit(event.target.value)), onkeydown: change(pressInMessage),
      }),
      h('div.tools',
        h('button.primary', 'Send'),
        h('label', 'to', targetChoice()),
        h('span.muted.grow', 'Enter sends; ↑ and ↓ recall.'),
        examples.map(([label, text]) => h('button.pill', { type: 'button', onclick: change(() => drafts.add(text)) }, label)))),
    exchanges.length ? exchanges.map(exchangeCard) : h('section.card', empty('Nothing sent yet', 'Write a message, or start from an example.')),
  ];
}
