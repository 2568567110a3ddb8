// What has been written in the console, whether it was sent or not. The arrow keys step through it.

const mostEntries = 50;

export class Drafts {
  #entries = [{ text: '', sent: false }]; // The newest is first.
  #position = 0;

  get text() { return this.#entries[this.#position].text; }

  // add shows a new draft, and keeps the one before.
  add(text) {
    const others = this.#entries.filter(entry => entry.text.trim() && entry.text !== text);
    this.#entries = [{ text, sent: false }, ...others].slice(0, mostEntries);
    this.#position = 0;
  }

  // edit changes a copy of a message that was sent, so that the original can still be recalled.
  edit(text) {
    const entry = this.#entries[this.#position];
    if (entry.sent) this.add(text);
    else entry.text = text;
  }

  markSent() {
    this.add(this.text);
    this.#entries[0].sent = true;
  }

  // step goes to an older entry, or with -1 to a newer one, and reports whether there is one.
  step(by) {
    if (!this.#entries[this.#position + by]) return false;
    this.#position += by;
    return true;
  }
}
