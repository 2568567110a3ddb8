// The steps of a recording, gathered by their requests.

const listLength = 10;
const listedTime = 10 * 60_000; // A request that is in a list is kept for this long, however many others come.
const maxCaveats = 20;

export const took = step => step.queued_ns + step.handler_ns + step.disk_ns + step.waiting_ns;

// A request has:
//   steps    in the order in which they were told
//   first    the step that began it, or else the earliest
//   longest  the step that took longest
//   failure  the last step that has failed, and failedAt, which puts failures in order
//   dropped  how many steps have made way
export class Requests {
  caveats = []; // the notes that tell of missing steps
  steps = 0;

  #limits;
  #byRoot = new Map(); // The request with the latest step comes last.
  #byStep = new Map();
  #byParent = new Map();
  #failures = 0;
  #lists = null;

  constructor(limits) {
    this.#limits = limits;
  }

  add(step) {
    const request = this.#byRoot.get(step.root) ?? { root: step.root, steps: [], first: step, longest: step, dropped: 0 };
    this.#byRoot.delete(step.root);
    this.#byRoot.set(step.root, request);
    request.steps.push(step);
    request.touched = performance.now();
    const isEarlier = request.first.parent && new Date(step.at) < new Date(request.first.at);
    if (!step.parent || isEarlier) request.first = step;
    if (took(step) > took(request.longest)) request.longest = step;
    if (step.code) {
      request.failure = step;
      request.failedAt = ++this.#failures;
    }
    this.#byStep.set(step.id, request);
    if (step.parent) this.#byParent.set(step.parent, request);
    this.steps++;
    this.#lists = null;
    if (request.steps.length > this.#limits.stepsOfRequest) this.#shorten(request);
    if (this.steps > this.#limits.steps) this.#trim();
  }

  // note keeps the latest of the losses, and each different reason why an executable tells no steps.
  note(entry) {
    const isReplaced = old => old.mark === entry.mark && (entry.mark === 'steps-lost' || old.note === entry.note);
    this.caveats = [...this.caveats.filter(old => !isReplaced(old)), entry].slice(-maxCaveats);
  }

  // An endless request keeps its beginning, its latest steps, and those for which it may be listed.
  #shorten(request) {
    const { steps, first, longest, failure } = request;
    const i = steps.findIndex((step, at) => at >= steps.length / 2 && ![first, longest, failure].includes(step));
    this.#forget(steps.splice(i, 1)[0]);
    request.dropped++;
  }

  // A tenth goes at a time, so that the lists are seldom worked out for this.
  #trim() {
    const listed = new Set(Object.values(this.lists()).flat());
    for (const request of this.#byRoot.values()) {
      if (this.steps <= 0.9 * this.#limits.steps) break;
      if (listed.has(request) && performance.now() - request.touched < listedTime) continue;
      request.steps.forEach(step => this.#forget(step));
      this.#byRoot.delete(request.root);
    }
    this.#lists = null;
  }

  #forget(step) {
    this.#byStep.delete(step.id);
    this.#byParent.delete(step.parent);
    this.steps--;
  }

  all() {
    return [...this.#byRoot.values()];
  }

  lists() {
    this.#lists ??= {
      slowest: this.all().sort((a, b) => took(b.longest) - took(a.longest)).slice(0, listLength),
      failed: this.all().filter(r => r.failure).sort((a, b) => b.failedAt - a.failedAt).slice(0, listLength),
    };
    return this.#lists;
  }

  // of returns the request of a message and the id of its step, or undefined. A reply has its question's.
  of(entry) {
    const ids = [entry, entry.question].flatMap(e => e?.handled_by ?? []);
    const id = ids.find(id => this.#byStep.has(id)) ?? ids.find(id => this.#byParent.has(id));
    return id && { id, request: this.#byStep.get(id) ?? this.#byParent.get(id) };
  }
}
