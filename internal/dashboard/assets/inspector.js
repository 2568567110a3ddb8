// One object: its live properties and its subprotocols.

import { h } from './dom.js';
import { bytes } from './format.js';
import { ask } from './socket.js';
import { Polled, change, href, redraw, state } from './state.js';
import { alarm, kqml, party, pill } from './parts.js';
import { described } from './forms.js';

const inspection = new Polled(400);
let known = {}; // the last properties read, which stand while the object is busy
let editing = null;

function editor(e, object, property) {
  const draft = editing;
  const save = async event => {
    event.preventDefault();
    draft.error = (await ask({ op: 'set', executable: e.name, object, property: property.name, text: draft.text })).error;
    if (!draft.error && editing === draft) editing = null;
    inspection.expire();
    redraw();
  };
  const cancel = change(() => { editing = null; });
  return h('form.editor', { onsubmit: save },
    h('div.tools',
      h('textarea.code', {
        id: 'new-value', rows: 1, 'aria-label': `New value of ${property.name}`, value: draft.text, spellcheck: 'false',
        oninput: event => { draft.text = event.target.value; },
        onkeydown: event => (event.key === 'Escape' ? cancel() : event.key !== 'Enter' || event.shiftKey || save(event)),
      }),
      h('button.primary', 'Set'), h('button', { type: 'button', onclick: cancel }, 'Cancel')),
    draft.error && alarm(draft.error));
}

function propertyRow(e, object, property) {
  const edit = change(() => {
    editing = { name: property.name, text: property.value };
    redraw();
    requestAnimationFrame(() => document.getElementById('new-value')?.select());
  });
  return h('div.property', { 'data-property': property.name }, h('span.muted', property.name),
    editing?.name === property.name ? editor(e, object, property) : [
      kqml(property.value),
      property.writable ? !state.read_only && h('button', { 'aria-label': `Edit ${property.name}`, onclick: edit }, 'Edit') : pill('read-only')]);
}

function busy(e, found) {
  const wait = state.waits.find(w => w.blocking && w.asker === `${found.name}@${e.name}`);
  return h('div.alarm.warn', `Its handler is busy, with ${bytes(found.queued)} queued, so its properties cannot be read now. `,
    wait && ['It waits for ', party(wait.target), wait.deadlock ? ', in a deadlock.' : '.']);
}

export function inspector(e, object) {
  const subject = `${object}@${e.name}`;
  const { result: found, error } = inspection.read(subject, { op: 'inspect', executable: e.name, object });
  if (known.subject !== subject) [known, editing] = [{ subject, properties: [] }, null];
  if (found && !found.busy) known.properties = found.properties ?? [];
  return h('aside.card', { id: 'inspector' },
    h('header', h('h2', object, ' ', found && pill(found.kind)), h('a.close', { href: href('executable', e.name), 'aria-label': 'Close' }, '×')),
    h('div.body',
      h('div.notice', error ? alarm(error) : found?.busy && busy(e, found)),
      found && [
        h('h3', 'Properties'),
        h('div', known.properties.length ? known.properties.map(p => propertyRow(e, found.name, p)) : h('p.muted', found.busy ? 'Not read yet.' : 'It has none to show.')),
        h('h3', 'Subprotocols'),
        described(e, found, known.properties)]));
}
