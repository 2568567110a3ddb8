// Opening and saving traces. bondmon does the reading and writing of KQML.

import { Recording } from './recording.js';

async function post(path, body) {
  const response = await fetch(path, { method: 'POST', body });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// openFile resolves to a file's name and recording, and the fault that cut it short, if
// any. It rejects if no message could be read.
export async function openFile(file) {
  const response = await post('open', file);
  const { entries, error } = await response.json();
  const recording = new Recording();
  recording.add(entries);
  if (error && !recording.messages && !recording.requests.steps) throw new Error(error);
  return { name: file.name, recording, error: error && `${file.name}: ${error}. What came before is shown.` };
}

const stored = ({ at, elapsed_ns, from, to, message, handled_by, note, mark }) => ({ at, elapsed_ns, from, to, message, handled_by, note, mark });

// saveFile writes entries, and after them the steps of the requests.
export async function saveFile(entries, requests) {
  // The note of a pattern may have been cleared away, or have made room, while it still applies.
  const pattern = entries.find(e => e.message)?.pattern;
  const whole = pattern && !entries.includes(pattern) ? [pattern, ...entries] : entries;
  const steps = requests.flatMap(request => request.steps).map(step => ({ step }));
  const response = await post('save', JSON.stringify([...whole.map(stored), ...steps]));
  const link = document.createElement('a');
  link.href = URL.createObjectURL(await response.blob());
  link.download = `trace-${new Date().toISOString().slice(0, 19).replaceAll(':', '')}.kqml`;
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}
