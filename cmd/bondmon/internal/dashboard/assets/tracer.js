// The live trace. It goes on behind other views and open files, so that what is done
// there can be followed here. Nothing but Clear takes its messages away.

import { Recording } from './recording.js';
import { ask, offline, stream } from './socket.js';
import { change } from './state.js';
import { maxSteps } from './waterfall.js';

const retryPeriod = 1000;

export const tracer = {
  recording: new Recording({ entries: 20_000, characters: 50e6, steps: 20_000, stepsOfRequest: maxSteps }),
  pattern: '',
  paused: false,
  tracing: [], // the names of the executables
  error: null, // why it paused by itself
};

let stop = null;

// run starts the trace, unless it is running or paused.
export function run() {
  if (stop || tracer.paused) return;
  tracer.recording.beginStream();
  stop = stream({ op: 'trace', text: tracer.pattern }, change(take), change(ended));
}

function take(news) {
  tracer.tracing = news.tracing ?? [];
  tracer.recording.add(news.entries);
  if (news.lost) tracer.recording.markLoss(news.lost);
}

function halt() {
  stop?.();
  stop = null;
  tracer.tracing = [];
}

// A bondmon that is stopping may end the call, without an error, before it closes the socket.
function ended(error = offline) {
  halt();
  if (error === offline) {
    tracer.recording.markGap('not traced: bondmon was not answering');
    setTimeout(run, retryPeriod);
    return;
  }
  tracer.recording.markGap(`not traced: ${error}`);
  tracer.paused = true;
  tracer.error = `The trace has stopped: ${error}`;
}

export function pause() {
  halt();
  tracer.paused = true;
  tracer.recording.markGap('not traced: paused');
}

export function resume() {
  tracer.paused = false;
  tracer.error = null;
}

// applyPattern goes on under another pattern. If it rejects, the trace is as it was.
export async function applyPattern(text) {
  const pattern = text.trim();
  const { result: note, error } = await ask({ op: 'pattern', text: pattern });
  if (error) throw new Error(error);
  if (pattern !== tracer.pattern) {
    halt();
    tracer.pattern = pattern;
    tracer.recording.add([{ ...note, at: new Date().toISOString() }]);
  }
  resume();
}
