// An object's properties, and the editor of one of them.

import { h } from './dom.js';
import { ask } from './socket.js';
import { redraw, state } from './state.js';
import { alarm, kqml, pill } from './parts.js';
import { propertyHint } from './hints.js';
import { once, submitOnEnter } from './once.js';

let editing = null; // the draft of the property that is being edited

export function resetEditor() {
  editing = null;
}

// afterDraw calls f once the page shows the present state.
function afterDraw(f) {
  redraw();
  requestAnimationFrame(f);
}

const editorHasFocus = () => document.activeElement.closest('.editor') !== null;

// A value with a hidden part starts empty, as saving it would store the placeholder.
function openEditor(property) {
  editing = { property, text: property.redacted ? '' : property.value, saving: false };
  afterDraw(() => document.getElementById('new-value')?.select());
}

// closeEditor hands the focus to the property's button, unless the user has moved on.
function closeEditor() {
  const button = `[data-property="${CSS.escape(editing.property.name)}"] button`;
  const hadFocus = editorHasFocus();
  editing = null;
  afterDraw(() => hadFocus && document.querySelector(button)?.focus());
}

async function save(draft, owner) {
  if (draft.saving) return;
  draft.saving = true;
  draft.error = null;
  redraw();
  const { error } = await ask({ op: 'set', executable: owner.executable, object: owner.object, property: draft.property.name, text: draft.text });
  draft.saving = false;
  draft.error = error;
  owner.onSet();
  redraw();
  if (editing !== draft) return;
  if (!error) closeEditor();
  else if (editorHasFocus()) document.getElementById('new-value').focus();
}

// While it saves, the editor's controls are inert but not disabled, which would drop the focus.
function editor(draft, owner) {
  const { property, saving } = draft;
  const submit = event => {
    event.preventDefault();
    save(draft, owner);
  };
  const cancel = () => {
    if (editing === draft && !draft.saving) closeEditor();
  };
  return h('form.editor', { onsubmit: submit },
    property.redacted && kqml(property.value),
    h('textarea.code', {
      id: 'new-value', rows: 1, 'aria-label': `New value of ${property.name}`, value: draft.text, spellcheck: 'false', readonly: saving,
      oninput: event => { draft.text = event.target.value; },
      onkeydown: event => (event.key === 'Escape' ? cancel() : submitOnEnter(event)),
    }),
    h('small.hint.muted', propertyHint(property)),
    h('div.tools',
      h('button.primary', { 'aria-disabled': saving && 'true' }, saving ? 'Setting…' : 'Set'),
      h('button', { type: 'button', 'aria-disabled': saving && 'true', onclick: cancel }, 'Cancel')),
    draft.error && alarm(draft.error));
}

function editButton(property) {
  if (!property.writable) return pill('read-only');
  if (state.read_only) return null;
  const label = property.redacted ? 'Replace' : 'Edit';
  return h('button', { 'aria-label': `${label} ${property.name}`, disabled: editing?.saving, onclick: () => openEditor(property) }, label);
}

// The owner has the names of the executable and the object, and onSet, which is called after each Set.
export const propertyRow = (property, owner) => h('div.property', { ...once, 'data-property': property.name },
  h('span.muted', property.name),
  editing?.property.name === property.name ? editor(editing, owner) : [kqml(property.value), editButton(property)]);
