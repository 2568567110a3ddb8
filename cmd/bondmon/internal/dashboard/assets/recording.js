// A sequence of messages and notes, with each reply joined to its question.

import { splitName } from './format.js';
import { Requests } from './requests.js';

const bareName = party => splitName(party)[0].toLowerCase();

// Each entry is a row as bondmon sent it, to which a Recording adds:
//   order     its place, counting from the first entry ever added
//   question  for a reply, what it answers
//   reply     for a question, its first reply
//   copies    for a routed question, all its copies with the original
//   pattern   the note of the pattern that it had to match
export class Recording {
  entries = [];
  messages = 0; // how many of the entries are not notes
  lost = 0;
  version = 0;
  requests; // the steps, which have no rows

  #limits;
  #characters = 0;
  #added = 0;
  #pattern = null;
  #bySeq = new Map(); // the entries of the current stream
  #byKey = new Map(); // the latest question with each key, from any stream
  #byFirstID = new Map(); // the messages, by the first id in their handled_by

  // The oldest entries make way when a limit is passed.
  constructor(limits = { entries: Infinity, characters: Infinity, steps: Infinity, stepsOfRequest: Infinity }) {
    this.#limits = limits;
    this.requests = new Requests(limits);
  }

  // beginStream is for when bondmon starts to count from 1 again.
  beginStream() {
    this.#bySeq.clear();
  }

  add(entries) {
    for (const entry of entries) {
      if (entry.step) this.requests.add(entry.step);
      else if (entry.mark === 'steps-lost' || entry.mark === 'no-steps') this.requests.note(entry);
      else if (entry.handled_by && !entry.message) this.#addArrival(entry.handled_by);
      else this.#addRow(entry);
    }
    this.#trim();
    this.version++;
  }

  #addRow(entry) {
    entry.order = ++this.#added;
    if (entry.message) this.#join(entry);
    if (entry.mark === 'filtered') this.#pattern = entry;
    if (entry.mark === 'unfiltered') this.#pattern = null;
    this.entries.push(entry);
  }

  // The executable at which a message has arrived may tell of it after its row has come.
  #addArrival([first, ...others]) {
    this.#byFirstID.get(first)?.handled_by.push(...others);
  }

  #join(entry) {
    if (entry.handled_by) this.#byFirstID.set(entry.handled_by[0], entry);
    entry.pattern = this.#pattern;
    entry.question = entry.answers ? this.#bySeq.get(entry.answers) : this.#askedBeforeGap(entry);
    if (entry.question) {
      entry.question.reply ??= entry;
      if (!entry.answers) entry.took_ns = Math.max(0, new Date(entry.at) - new Date(entry.question.at)) * 1e6;
    }
    const original = this.#bySeq.get(entry.copy_of);
    if (original) {
      original.copies ??= [original];
      original.copies.push(entry);
      entry.copies = original.copies;
    }
    if (entry.asks) this.#byKey.set(entry.asks, entry);
    this.#bySeq.set(entry.seq, entry);
    this.#characters += entry.message.length;
    this.messages++;
  }

  // bondmon joins replies within one stream. Only the page remembers the streams before it.
  #askedBeforeGap(reply) {
    const latest = this.#byKey.get(reply.replies_to);
    const question = latest?.copies?.find(copy => bareName(copy.to) === bareName(reply.from)) ?? latest;
    return question?.reply ? undefined : question;
  }

  #trim() {
    let excess = 0;
    while (this.entries.length - excess > this.#limits.entries || this.#characters > this.#limits.characters) {
      this.#forget(this.entries[excess++]);
    }
    this.entries.splice(0, excess);
  }

  #forget(entry) {
    if (!entry.message) return;
    if (this.#bySeq.get(entry.seq) === entry) this.#bySeq.delete(entry.seq);
    if (this.#byKey.get(entry.asks) === entry) this.#byKey.delete(entry.asks);
    this.#byFirstID.delete(entry.handled_by?.[0]);
    // Where each reply asks in its turn, these links would keep the whole conversation in memory.
    if (entry.asks) entry.question = undefined;
    this.#characters -= entry.message.length;
    this.messages--;
  }

  // markGap notes that messages are missing from here on, unless the last entry says so already.
  markGap(note) {
    if (this.entries.at(-1)?.note === note) return;
    this.add([{ at: new Date().toISOString(), note, mark: 'gap' }]);
  }

  markLoss(lost) {
    if (!this.entries.at(-1)?.lost) this.add([{ lost: 0, mark: 'gap' }]);
    const mark = this.entries.at(-1);
    mark.lost += lost;
    mark.note = `${mark.lost.toLocaleString('en')} messages lost`;
    this.lost += lost;
  }

  // gapAfter returns the first note after an entry from where messages may be missing.
  gapAfter(entry) {
    return this.entries.find(e => e.mark && e.order > entry.order);
  }

  clear() {
    this.entries.forEach(entry => this.#forget(entry));
    this.entries = [];
    const lasting = this.requests.caveats.filter(note => note.mark === 'no-steps');
    this.requests = new Requests(this.#limits);
    lasting.forEach(note => this.requests.note(note));
    this.lost = 0;
    this.version++;
  }
}
