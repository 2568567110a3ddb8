// What all views share.

import { ask } from './socket.js';

export const state = { online: null, executables: [], waits: [], read_only: true, path: [] };

export const executableNamed = name => state.executables.find(e => e.name.toLowerCase() === name.toLowerCase());

export const href = (...path) => `#/${path.map(encodeURIComponent).join('/')}`;
export const go = (...path) => { location.hash = href(...path); };

let draw;
let scheduled = false;

export const drawWith = f => { draw = f; };

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    draw();
  });
}

// change returns an event handler that redraws after f.
export const change = f => event => {
  f(event);
  redraw();
};

// A Polled keeps the answer to a request fresh for as long as a view keeps reading
// it. One request is out at a time. The last answer about a subject stays in
// place until the next comes.
export class Polled {
  #subject; #asked; #at = 0; #waiting = false; #answer = {};

  constructor(period) { this.period = period; }

  read(subject, request) {
    if (subject !== this.#subject) [this.#subject, this.#answer] = [subject, {}];
    const text = JSON.stringify(request);
    if (!this.#waiting && (text !== this.#asked || performance.now() - this.#at >= this.period)) {
      [this.#waiting, this.#asked] = [true, text];
      ask(request).then(({ result, error }) => {
        if (subject === this.#subject) this.#answer = { result: result ?? this.#answer.result, error };
        [this.#waiting, this.#at] = [false, performance.now()];
        redraw();
        setTimeout(redraw, this.period + 1);
      });
    }
    return this.#answer;
  }

  expire() { this.#asked = null; }
}
