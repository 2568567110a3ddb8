// The traffic of passing clients, such as `bondexec ask`. Their links close between two polls,
// so it is what an executable's counters have gained beyond the gains of its lasting links.

import { executableNamed } from './state.js';

const lastingAge = 2e9; // ns
const averagedOver = 5e9; // ns
const noise = 0.01; // as a share of the lasting links' traffic

// A tally, by the name of its executable, has the messages of each link at the last poll, and
// the latest samples.
let tallies = new Map();

const messages = counters => counters.messages_in + counters.messages_out;

// isLasting tells whether a link is drawn by itself.
export const isLasting = link => link.age_ns >= lastingAge || link.names?.length > 0 || Boolean(link.peer && executableNamed(link.peer));

function nextTally(e, tally) {
  const at = e.status.uptime_ns;
  const last = tally?.samples.at(-1);
  if (last?.at === at) return tally;
  const links = e.links ?? [];
  const byLink = new Map(links.map(link => [link.id, messages(link)]));
  if (!last || at < last.at) return { byLink, samples: [{ at, lasting: 0, passing: messages(e.status) }] };

  const gain = link => messages(link) - (tally.byLink.get(link.id) ?? 0);
  const lasting = links.filter(isLasting).reduce((sum, link) => sum + gain(link), last.lasting);
  // The links are read a moment after the counters, so the difference can only fall short.
  const passing = Math.max(last.passing, messages(e.status) - lasting);
  const recent = tally.samples.filter(sample => sample === last || at - sample.at <= averagedOver);
  return { byLink, samples: [...recent, { at, lasting, passing }] };
}

// notePassing takes in each report of the executables.
export function notePassing(executables) {
  const up = executables.filter(e => e.state === 'up');
  tallies = new Map(up.map(e => [e.name, nextTally(e, tallies.get(e.name))]));
}

// passingRate is in messages a second.
export function passingRate(e) {
  const samples = tallies.get(e.name)?.samples;
  if (!samples) return 0;
  const gain = field => samples.at(-1)[field] - samples[0][field];
  return gain('passing') > noise * gain('lasting') ? gain('passing') / (gain('at') / 1e9) : 0;
}
