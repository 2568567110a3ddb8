// The entries of the sequence view: a live trace, or a file.

import { offline, stream } from './socket.js';
import { change, redraw } from './state.js';

const [mostEntries, mostText] = [20_000, 50e6];

export const recording = {
  entries: [], bySeq: new Map(), version: 0,
  file: null, pattern: '', paused: false, tracing: [], lost: 0, error: null,
};

let stop = null;
let text = 0; // characters held
let lastSeq = 0; // each stream counts from 1, and is shifted past this

function add(entries, shift) {
  for (const entry of entries) {
    lastSeq = entry.seq += shift;
    entry.answers &&= entry.answers + shift;
    const question = recording.bySeq.get(entry.answers);
    if (question) question.reply ??= entry.seq;
    recording.entries.push(entry);
    recording.bySeq.set(entry.seq, entry);
    text += entry.message?.length ?? 0;
  }
  let excess = 0;
  for (; !recording.file && (recording.entries.length - excess > mostEntries || text > mostText); excess++) {
    text -= recording.entries[excess].message?.length ?? 0;
    recording.bySeq.delete(recording.entries[excess].seq);
  }
  recording.entries.splice(0, excess);
  recording.version++;
}

// noteLoss leaves a mark where messages are missing.
function noteLoss(lost) {
  recording.lost += lost;
  const last = recording.entries.at(-1);
  const mark = last?.lost ? last : { seq: lastSeq + 0.5, lost: 0 };
  mark.note = `${(mark.lost += lost).toLocaleString('en')} messages lost`;
  if (mark !== last) recording.entries.push(mark);
}

// run starts the live trace, unless it is running or should not be. It goes on
// behind other views, so that what is done there can be followed here.
export function run() {
  if (stop || recording.file || recording.paused || recording.error) return;
  const shift = lastSeq;
  stop = stream({ op: 'trace', text: recording.pattern }, change(news => {
    recording.tracing = news.tracing ?? [];
    add(news.entries, shift);
    if (news.lost) noteLoss(news.lost);
  }), change(error => {
    halt();
    recording.error = error === offline ? null : error;
  }));
}

export function halt() {
  stop?.();
  [stop, recording.tracing] = [null, []];
}

export function clear() {
  Object.assign(recording, { entries: [], bySeq: new Map(), lost: 0, version: recording.version + 1 });
  text = 0;
}

export function restart(settings) {
  halt();
  clear();
  Object.assign(recording, { file: null, paused: false, error: null }, settings);
}

async function post(path, body) {
  const response = await fetch(path, { method: 'POST', body });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function open(file) {
  restart({ file: file.name });
  redraw();
  const { entries = [], error } = await post('open', file).then(response => response.json()).catch(failure => ({ error: failure.message }));
  if (recording.file !== file.name) return;
  add(entries, lastSeq);
  recording.error = error && `${file.name}: ${error}${entries.length ? '. What came before is shown.' : ''}`;
  redraw();
}

export async function save(entries) {
  try {
    const response = await post('save', JSON.stringify(entries.map(({ at, from, to, message, note }) => ({ at, from, to, message, note }))));
    const link = Object.assign(document.createElement('a'), {
      href: URL.createObjectURL(await response.blob()), download: `trace-${new Date().toISOString().slice(0, 19).replaceAll(':', '')}.kqml`,
    });
    link.click();
    setTimeout(URL.revokeObjectURL, 60_000, link.href);
  } catch (failure) {
    recording.error = `The trace was not saved: ${failure.message}`;
    redraw();
  }
}
