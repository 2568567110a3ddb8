// Each live view's policy, lag and cost over time, and the negotiation behind each switch.

import { h } from './dom.js';
import { chart } from './chart.js';
import { clock, count, decimal, duration, measure, negligible, plural, rate } from './format.js';
import { Polled, change, href, state } from './state.js';
import { alarm, empty, heading, party, pill, table, tile } from './parts.js';

const polled = new Polled(1000);
const picked = new Map(); // by view, the round of the agreement that is shown in place of the latest

const address = v => `${v.name}@${v.executable}`;
const figure = n => (n === undefined ? '' : measure(n));
const percent = share => `${Math.round(100 * share)}%`;
const policy = name => (name ? h('span.policy', { class: name }, name) : h('span.muted', 'none yet'));
const health = v => (v.error ? pill('no answer', 'warn') : v.stale ? pill('stale', 'bad') : pill('live', 'good'));

const list = (all, shown) => h('section.card', { id: 'live-views' }, table(['View', 'State', 'Policy', '#Rows', '#Pending', '#Lag', '#Switches', '#Loads'], all.map(v => [
  h('a', { href: href('live', address(v)), 'aria-current': v === shown && 'true' }, address(v)), health(v),
  ...v.error ? [] : [[policy(v.policy), !v.negotiated && h('span.muted', ' fixed')], count(v.rows), count(v.pending), duration(v.lag_ns), count(v.switches), count(v.loads)],
])));

// timeline has a stretch for each run of seconds that ended under one policy.
function timeline(points) {
  const runs = [];
  for (const p of points) {
    if (runs.at(-1)?.policy !== p.policy) runs.push({ policy: p.policy, at: p.at, seconds: 0 });
    runs.at(-1).seconds++;
  }
  return h('section.card', { id: 'timeline' }, h('header', h('h2', 'Policy'), h('span.muted', `over the last ${points.length} s`)),
    h('svg', { role: 'img', 'aria-label': runs.map(r => `${r.policy || 'none'} for ${r.seconds} s`).join(', ') }, runs.map((r, i) => {
      const before = runs.slice(0, i).reduce((sum, other) => sum + other.seconds, 0);
      return h('svg.policy', { class: r.policy, x: `${100 * before / points.length}%`, width: `${100 * r.seconds / points.length}%` },
        h('title', `${r.policy || 'none'} from ${clock(r.at).slice(0, 8)}`), h('rect', { width: '100%', height: '100%' }), h('text', { x: 6, y: 18 }, r.policy));
    })));
}

function charts(v) {
  const plotted = cost => (negligible(cost) ? 0 : cost); // Otherwise the axis would shrink to fit it.
  const points = v.points.map(p => ({ ...p, model: plotted(p.cost.messages), client: plotted(p.cost.client), server: plotted(p.cost.server) }));
  return h('div.charts',
    chart('Lag', points, [['longest', 'lag_ns']], duration),
    chart('Each second', points, [['messages', 'messages'], ['updates', 'updates']], rate),
    chart('Model cost', points, [['messages', 'model'], ['client', 'client'], ['server', 'server']], figure));
}

const wishes = (quality = {}) => [
  ...Object.entries(quality.at_most ?? {}).map(([name, n]) => `${name} ≤ ${decimal(n)}`),
  ...Object.entries(quality.at_least ?? {}).map(([name, n]) => `${name} ≥ ${decimal(n)}`),
  ...Object.entries(quality.minimize ?? {}).map(([name, n]) => `low ${name} × ${decimal(n)}`),
  ...Object.entries(quality.maximize ?? {}).map(([name, n]) => `high ${name} × ${decimal(n)}`),
].join(', ');

const outcome = a => (a.previous && a.previous !== a.policy ? [policy(a.previous), ' → ', policy(a.policy)] : [a.previous ? 'kept ' : '', policy(a.policy)]);

function agreement(a) {
  const facts = task => Object.entries(task.facts ?? {}).map(([name, n]) => `${name} ${figure(n)}`).join(', ');
  return h('section.card', { id: 'agreement' }, h('header', h('h2', 'Why ', a.policy), h('span.muted', `${a.method}, at ${clock(a.at)}`)),
    table(['Option', '#Messages', '#Client', '#Server', '#Utility', 'Verdict'], (a.options ?? []).map(o =>
      [policy(o.name), ...['messages', 'client', 'server'].map(name => figure(o.measures?.[name])), figure(o.utility), o.lost ? h('div.prose', o.lost) : pill('won', 'good')])),
    table(['Party', 'Role', '#Priority', 'Wants', 'Reports'], (a.conditions ?? []).map(c =>
      [[c.party, a.silent?.includes(c.party) && [' ', pill('silent', 'warn')]], c.task.role ?? '', figure(c.priority), wishes(c.quality) || h('span.muted', 'anything'), facts(c.task)])),
    a.conflicts?.length > 0 && table(['Conflict between', 'Over'], a.conflicts.map(c => [(c.parties ?? []).join(', '), h('div.prose', c.over)])));
}

function negotiation(v) {
  const all = (v.agreements ?? []).toReversed();
  if (!all.length) return h('section.card', empty(v.negotiated ? 'No agreement yet' : 'Its policy is fixed'));
  const shown = all.find(a => a.round === picked.get(address(v))) ?? all[0];
  const pick = a => change(() => picked.set(address(v), a === all[0] ? null : a.round));
  return [agreement(shown), h('section.card', { id: 'agreements' }, h('header', h('h2', 'Agreements'), h('span.muted', 'the latest first')),
    table(['Time', 'Outcome', 'Method', 'Cause', ''], all.map(a =>
      [clock(a.at), outcome(a), a.method, h('div.prose', a.cause), a === shown ? h('span.muted', 'shown above') : h('button', { onclick: pick(a) }, 'Why')])))];
}

function detail(v) {
  if (v.error) return alarm(v.error);
  const recent = v.points.slice(-6, -1);
  return [
    v.stale && alarm(`${v.name} is stale: ${v.stale}`),
    h('div.tiles', tile('Updates a second', rate(recent.reduce((sum, p) => sum + p.updates, 0) / Math.max(1, recent.length))),
      tile('Inserts', percent(v.load.inserts)), tile('Continuity', percent(v.load.continuity)), tile('Backlog', rate(v.load.backlog)), tile('Queries', count(v.queries))),
    timeline(v.points), charts(v), negotiation(v),
    h('section.card', { id: 'definition' }, h('header', h('h2', 'Query'), h('span.muted', party(address(v)))), h('pre', v.query)),
  ];
}

export function draw() {
  const all = polled.read('', { op: 'views' }).result;
  if (!all?.length) return [heading('Live views'), all && h('section.card', empty('No views', 'Declare a ', h('code', '[[view]]'), ' in ', h('code', 'bondexec serve --config'), '.'))];
  const shown = all.find(v => address(v) === state.path[1]) ?? all[0];
  return [heading('Live views', `${plural(all.length, 'view')}. Below the list is ${address(shown)}.`), list(all, shown), detail(shown)];
}
