// One object's panel: its live properties and its subprotocols.

import { h } from './dom.js';
import { bytes } from './format.js';
import { Polled, href, state } from './state.js';
import { alarm, party, pill } from './parts.js';
import { described, resetForms } from './forms.js';
import { forgetPending, pending } from './pending.js';
import { propertyRow, resetEditor } from './properties.js';

let inspection;
let last; // the inspection that was drawn last
let properties; // the last ones read, which stand while the object is busy
let revealed;

function forgetObject() {
  last = null;
  properties = [];
  resetEditor();
  resetForms();
  forgetPending();
}

// Each visit starts afresh, so that no old value shows, and no subscription outlives the sight of it.
function startVisit() {
  inspection = new Polled(400);
  revealed = false;
  forgetObject();
}

startVisit();
addEventListener('hashchange', startVisit);

const outline = found => JSON.stringify([found.name, found.kind, found.subprotocols]);

// An object can be destroyed and made again between two inspections. Its count of messages then starts again.
const isSameObject = (before, now) => outline(before) === outline(now) && before.handled <= now.handled;

function takeIn(found) {
  if (last && !isSameObject(last, found)) forgetObject();
  last = found;
  if (!found.busy) properties = found.properties ?? [];
}

function busy(e, found) {
  const wait = state.waits.find(w => w.blocking && w.asker === `${found.name}@${e.name}`);
  return h('div.alarm.warn', `Its handler is busy, with ${bytes(found.queued)} queued, so its properties cannot be read now. `,
    wait && ['It waits for ', party(wait.target), wait.deadlock ? ', in a deadlock.' : '.']);
}

function notice(e, object, { result, error }) {
  if (error) return alarm(error);
  if (result?.missing) return alarm(`${e.name} has no object named ${object}.`);
  return result?.busy && busy(e, result);
}

// While the executable does not answer, what it said last still shows, but cannot be used.
function contents(e, found, isStale) {
  const owner = { executable: e.name, object: found.name, onSet: () => inspection.expire() };
  const none = h('p.muted', found.busy ? 'Not read yet.' : 'It has none to show.');
  return h('fieldset', { disabled: isStale },
    h('h3', 'Properties'),
    h('div.properties', properties.length ? properties.map(p => propertyRow(p, owner)) : none),
    found.subprotocols?.some(s => s.name === 'durable') && pending(e.name, found.name),
    h('h3', 'Subprotocols'),
    described(e, found, properties));
}

export function inspector(e, object) {
  const answer = inspection.read(`${object}@${e.name}`, { op: 'inspect', executable: e.name, object });
  const found = answer.result?.missing ? null : answer.result;
  if (found) takeIn(found);
  else forgetObject();
  return h('aside.card', { id: 'inspector' },
    h('header', h('h2', object, ' ', found && pill(found.kind)), h('a.close', { href: href('executable', e.name), 'aria-label': 'Close' }, '×')),
    h('div.body',
      h('div.notice', notice(e, object, answer)),
      found && contents(e, found, Boolean(answer.error))));
}

// revealInspector scrolls to a panel that has opened beyond the edge of the window.
export function revealInspector() {
  const header = document.querySelector('#inspector > header');
  if (revealed || !header) return;
  revealed = true;
  const { top, bottom, height } = header.getBoundingClientRect();
  if (top < 0 || bottom + height > innerHeight) header.scrollIntoView();
}
