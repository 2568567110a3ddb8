// Which lanes the sequence diagram has, and whose they are.

import { plural, splitName } from './format.js';
import { executableNamed } from './state.js';

// No party has this key, as theirs are in lower case.
const clientsKey = 'Clients';

// These are the names that are made up for one run: those of an executable without
// --name and of bondmon, and those of agents that have not given one.
const madeUpExecutable = /^bond(mon)?-[a-z2-7]{8}$/;
const madeUpAgent = /^(send-[a-z2-7]{10}(@.*)?|socketclient(-\d+)?|\w+:\/\/.*|[^@]*:\d+)$/;

function homeOf(party) {
  const [name, host] = splitName(party);
  return host || name;
}

// A server may have a made-up name too. It is known by being watched, or by being asked.
function isPassing(party, asked) {
  const home = homeOf(party);
  if (madeUpExecutable.test(home) && !executableNamed(home) && !asked.has(home)) return true;
  return madeUpAgent.test(party);
}

// Lanes holds a lane for each party of some rows, and one for all their passing clients.
export class Lanes {
  #byKey = new Map();
  #clients = new Set();

  constructor(rows) {
    const parties = new Set();
    const receivers = new Set();
    for (const row of rows) {
      if (!row.message) continue;
      parties.add(row.from).add(row.to);
      if (row.asks && !row.replies_to) receivers.add(row.to);
    }
    const asked = new Set([...receivers].map(party => homeOf(party.toLowerCase())));
    for (const party of parties) this.#place(party, asked);
    this.#arrange();
  }

  #place(party, asked) {
    const key = party.toLowerCase();
    const [name, host] = splitName(party);
    if (isPassing(key, asked)) this.#clients.add(key);
    else if (!this.#byKey.has(key)) this.#byKey.set(key, { key, title: party, name, host });
  }

  // The clients come first. The rest are grouped by executable, if they name theirs.
  #arrange() {
    const lanes = [...this.#byKey.values()];
    if (lanes.some(lane => lane.host)) {
      lanes.sort((a, b) => homeOf(a.key).localeCompare(homeOf(b.key)) || a.key.localeCompare(b.key));
    }
    if (this.#clients.size) {
      const title = `${plural(this.#clients.size, 'client')} without a name. Choose a message to see whose it is.`;
      lanes.unshift({ key: clientsKey, title, name: 'clients', host: `${this.#clients.size} passing` });
    }
    this.#byKey = new Map(lanes.map(lane => [lane.key, lane]));
  }

  keyOf(party) {
    const key = party.toLowerCase();
    return this.#clients.has(key) ? clientsKey : key;
  }

  // choose returns all the lanes if there is room for that many. If not, it returns those
  // of the rows in sight, and as many of the earlier choice as fit, so that few lanes move.
  choose(room, inSight, earlier) {
    const all = [...this.#byKey.values()];
    if (all.length <= room) return all;
    const keys = new Set(inSight.filter(row => row.message).flatMap(row => [this.keyOf(row.from), this.keyOf(row.to)]));
    for (const { key } of earlier) {
      if (keys.size < room && this.#byKey.has(key)) keys.add(key);
    }
    return all.filter(lane => keys.has(lane.key));
  }
}
