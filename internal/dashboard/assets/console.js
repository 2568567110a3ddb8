// A console that sends messages and shows their replies.

import { h } from './dom.js';
import { isFailure, span } from './format.js';
import { stream } from './socket.js';
import { change, executableNamed, go, redraw, state } from './state.js';
import { alarm, empty, heading, kqml, pill } from './parts.js';

const [mostExchanges, mostReplies] = [30, 50];
const examples = [
  ['Status', '(ask-one :receiver resident :content (status))'],
  ['All properties', '(ask-all :receiver counter :content (get))'],
  ['Watch a property', '(subscribe :receiver counter :content (ask-one :content (get value)))'],
  ['Events', '(subscribe :receiver resident :content (events))'],
];

const exchanges = []; // newest first
let draft = '';
let via = '';
let recalled = -1;

// compose opens the console on a message.
export function compose(executable, text) {
  [via, draft] = [executable, text];
  go('console');
  redraw();
}

const chosen = () => (executableNamed(via) ?? state.executables.find(e => e.state === 'up') ?? state.executables[0]).name;

function send(event) {
  event.preventDefault();
  if (!draft.trim()) return;
  const exchange = { text: draft, via: chosen(), replies: [], received: 0, open: true };
  const onReply = reply => {
    exchange.received++;
    exchange.replies = [...exchange.replies.slice(1 - mostReplies), reply];
  };
  exchange.stop = stream({ op: 'send', executable: exchange.via, text: draft }, change(onReply), change(error => Object.assign(exchange, { error, open: false })));
  exchanges.unshift(exchange);
  exchanges.splice(mostExchanges).forEach(old => old.stop());
  recalled = 0;
}

function type(event) {
  const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
  if (event.key === 'Enter' && !event.shiftKey) send(event);
  else if (step && !draft.includes('\n') && exchanges[recalled + step]) draft = exchanges[recalled += step].text;
}

export const replyRow = r => h('div.reply', kqml(r.pretty), pill(span(r.took_ns), isFailure(r.verb) ? 'bad' : 'good'));

const exchangeCard = x => h('section.card.exchange',
  h('header', kqml(x.text), h('div.tools', h('span.muted', `to ${x.via}`),
    x.open && h('button', { onclick: change(() => { x.stop(); x.open = false; }) }, 'Stop'))),
  h('div.body',
    x.received > x.replies.length && h('p.muted', `The last ${x.replies.length} of ${x.received} replies:`),
    x.replies.map(replyRow),
    x.error ? alarm(x.error) : x.received === 0 && h('p.muted', x.open ? 'Waiting for a reply…' : 'No reply.')));

export function draw() {
  const title = heading('Console', 'Send any KQML message. bondmon labels it, so that the replies come back here.');
  if (state.read_only) return [title, h('section.card', empty('Sending is turned off', 'bondmon was started with ', h('code', '--read-only'), '.'))];
  return [
    title,
    h('form.card.body.stack', { onsubmit: change(send) },
      h('textarea.code', {
        id: 'message', rows: 3, spellcheck: 'false', 'aria-label': 'Message', 'data-search': true, placeholder: '(ask-one :receiver counter :content (get value))',
        value: draft, oninput: change(event => { [draft, recalled] = [event.target.value, -1]; }), onkeydown: change(type),
      }),
      h('div.tools',
        h('button.primary', 'Send'),
        h('label', 'to', h('select', { value: chosen(), onchange: change(event => { via = event.target.value; }) }, state.executables.map(e => h('option', { value: e.name }, e.name)))),
        h('span.muted.grow', 'Enter sends; ↑ recalls.'),
        examples.map(([label, text]) => h('button.pill', { type: 'button', onclick: change(() => { draft = text; }) }, label)))),
    exchanges.length ? exchanges.map(exchangeCard) : h('section.card', empty('Nothing sent yet', 'Write a message, or start from an example.')),
  ];
}
