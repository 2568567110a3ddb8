// The rows of the sequence view: what the filter shows of a recording, and which are in sight.

import { headHeight, rowHeight } from './diagram.js';
import { Lanes } from './lanes.js';

const directory = /^directory(\.central)?@/i;
const isUpkeep = e => directory.test(e.from) || directory.test(e.to);

// filtered keeps the notes, and keeps a question together with its copies and replies.
function filtered(entries, { text, withUpkeep }) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const candidates = entries.filter(e => withUpkeep || !isUpkeep(e));
  if (!words.length) return candidates;
  const holdsWords = e => {
    e.text ??= `${e.from} ${e.to} ${e.message}`.toLowerCase();
    return words.every(word => e.text.includes(word));
  };
  const original = e => e?.copies?.[0] ?? e;
  const matches = new Set(); // of messages, and of the originals of copies
  const answered = new Set(); // of the questions that those reply to
  for (const e of candidates.filter(e => e.message && holdsWords(e))) {
    matches.add(original(e));
    if (e.question) answered.add(original(e.question));
  }
  const isWanted = e => matches.has(original(e)) || answered.has(original(e)) || matches.has(original(e.question));
  return candidates.filter(e => !e.message || isWanted(e));
}

export class Rows {
  rows = [];
  index = new Map(); // the place of each row
  messages = 0; // how many rows are not notes
  lanes = new Lanes([]);
  box = { top: 0, width: 900, height: 600 };
  following = true; // The box keeps to the newest row.

  #recording;
  #version;
  #filter;

  // update takes in a new recording, new entries or a new filter. Unless it is following,
  // the rows in sight stay where they are.
  update(recording, filter) {
    const isSameChoice = recording === this.#recording && JSON.stringify(filter) === this.#filter;
    const needsRows = !isSameChoice || (recording.version !== this.#version && !this.#showsDroppedRows());
    if (needsRows) {
      this.#replace(filtered(recording.entries, filter));
      this.#recording = recording;
      this.#version = recording.version;
      this.#filter = JSON.stringify(filter);
    }
    const end = Math.max(0, this.rows.length * rowHeight + headHeight - this.box.height);
    this.box.top = this.following ? end : Math.min(end, this.box.top);
  }

  // The rows are held still while the reader is at some that the recording no longer has.
  #showsDroppedRows() {
    return !this.following && this.rows[this.#topIndex()]?.order < this.#recording.entries[0]?.order;
  }

  #topIndex() {
    return Math.floor(this.box.top / rowHeight);
  }

  #replace(rows) {
    const index = new Map(rows.map((row, i) => [row, i]));
    const anchor = this.rows.slice(this.#topIndex()).find(row => index.has(row));
    const shift = anchor ? (index.get(anchor) - this.index.get(anchor)) * rowHeight : 0;
    this.box.top = Math.max(0, this.box.top + shift);
    this.rows = rows;
    this.index = index;
    this.messages = rows.filter(row => row.message).length;
    this.lanes = new Lanes(rows);
  }

  // reveal scrolls as little as will bring a row into sight.
  reveal(row) {
    if (!this.index.has(row)) return;
    const top = this.index.get(row) * rowHeight;
    const least = top + rowHeight + headHeight - this.box.height;
    this.box.top = Math.min(top, Math.max(this.box.top, least));
  }

  // beside returns the row that is a step from another, or one in sight if that is not shown.
  beside(row, step) {
    if (this.index.has(row)) return this.rows[this.index.get(row) + step] ?? row;
    return this.rows.at(this.following ? -1 : Math.ceil(this.box.top / rowHeight));
  }
}
