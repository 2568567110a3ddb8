// Who waits on whom.

import { h } from './dom.js';
import { count, duration } from './format.js';
import { change, state } from './state.js';
import { alarm, empty, heading, party, pill, table } from './parts.js';
import { graph, toneOf } from './waitgraph.js';

const mostRows = 200;
let withSubscriptions = false;

const urgency = w => (w.deadlock ? 0 : w.blocking ? 1 : w.events ? 3 : 2);
const label = w => pill(['deadlock', 'handler stopped', 'open', 'subscription'][urgency(w)], toneOf(w));

export function draw() {
  const waits = state.waits.filter(w => withSubscriptions || !w.events).sort((a, b) => urgency(a) - urgency(b) || b.age_ns - a.age_ns);
  const stuck = waits.filter(w => w.deadlock);
  const open = state.executables.reduce((n, e) => n + (e.state === 'up' ? e.status.slots : 0), 0);
  return [
    heading('Who waits on whom', 'Each arrow is a question that has not been answered.',
      h('label', h('input', { type: 'checkbox', checked: withSubscriptions, onchange: change(event => { withSubscriptions = event.target.checked; }) }), 'Show subscriptions')),
    h('div.notice', stuck.length > 0 && alarm(h('strong', 'Deadlock. '), `${stuck.map(w => `${w.asker} waits for ${w.target}`).join('; ')}. Only a deadline will end it.`)),
    h('section.card', waits.length ? graph(waits) : empty('Nobody is waiting', 'Questions show here while they are open. Most are answered too quickly to be seen.')),
    waits.length > 0 && h('section.card',
      h('header', h('h2', 'Open questions'), h('span.muted', `${count(Math.min(waits.length, mostRows))} of ${count(Math.max(open, waits.length))}`)),
      table(['Asker', 'Waits for', 'Question', 'State', '#Age'], waits.slice(0, mostRows).map(w => [party(w.asker), party(w.target), h('code', w.question), label(w), duration(w.age_ns)]))),
  ];
}
