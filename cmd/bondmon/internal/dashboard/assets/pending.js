// A durable object's alarms and outbox. The question wakes the object, so it is put only when
// the user opens the panel or asks again.

import { h } from './dom.js';
import { clock, count, plural, span } from './format.js';
import { ask } from './socket.js';
import { redraw } from './state.js';
import { alarm, kqml, pill } from './parts.js';

let reading = {};

export function forgetPending() {
  reading = {};
}

async function read(executable, object) {
  const mine = reading;
  if (mine.waiting) return;
  mine.waiting = true;
  redraw();
  const { result, error } = await ask({ op: 'pending', executable, object });
  Object.assign(mine, { result, error, at: Date.now(), waiting: false });
  redraw();
}

const moment = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });
const when = at => moment.format(new Date(at));

const failure = ({ failures, error, next }) => failures > 0
  && h('div.alarm.warn', `It has failed ${plural(failures, 'time')}, and is next tried on ${when(next)}: ${error}`);

const alarmItem = a => h('li',
  h('div', h('strong', a.name || 'A refusal on its way'), ' ', a.every_ns > 0 && pill(`every ${span(a.every_ns)}`)),
  h('span.muted', `Due on ${when(a.due)}`), kqml(a.content), failure(a));

const outboxItem = box => h('li',
  h('div', h('strong', box.receiver), ' ', pill(plural(box.posts, 'post'))),
  h('span.muted', `The oldest is from ${when(box.since)}`), kqml(box.content), failure(box));

const mostItems = 200;

function section(id, title, items, item, none) {
  return [
    h('h3', title),
    items?.length ? h('ul.pending', { id }, items.slice(0, mostItems).map(item)) : h('p.muted', { id }, none),
    items?.length > mostItems && h('p.muted', `And ${count(items.length - mostItems)} more.`),
  ];
}

export function pending(executable, object) {
  if (reading.object !== object) {
    reading = { object };
    read(executable, object);
  }
  const { result, error, at, waiting } = reading;
  return h('div', { id: 'pending' },
    error && alarm(error),
    result && section('alarms', 'Alarms', result.alarms, alarmItem, 'None is set.'),
    result && section('outbox', 'Outbox', result.outboxes, outboxItem, 'No post waits.'),
    h('div.tools',
      h('button', { 'aria-disabled': waiting && 'true', onclick: () => read(executable, object) }, 'Read again'),
      h('span.muted', waiting ? 'Reading…' : `Read at ${clock(at).slice(0, 8)}`)));
}
