// One executable: its figures, charts, objects and links.

import { h } from './dom.js';
import { bytes, clock, count, rate, span } from './format.js';
import { ask } from './socket.js';
import { Polled, executableNamed, go, redraw, state } from './state.js';
import { alarm, empty, heading, party, table, tile } from './parts.js';
import { chart } from './chart.js';
import { once } from './once.js';
import { objectTable } from './objects.js';
import { overdueTiles } from './families.js';
import { inspector, revealInspector } from './inspector.js';

const history = new Polled(1000);
let refusal = {};

function charts(e) {
  const points = history.read(e.name, { op: 'history', executable: e.name }).result ?? [];
  return h('div.charts',
    chart('Messages a second', points, [['in', 'messages_in'], ['out', 'messages_out'], ['handled', 'handled']], rate),
    chart('Handler latency', points, [['median', 'latency_median_ns'], ['p99', 'latency_p99_ns']], span),
    chart('Bytes a second', points, [['in', 'bytes_in'], ['out', 'bytes_out']], bytes, 1024));
}

const links = e => h('section.card', h('header', h('h2', 'Links')), e.links?.length
  ? table(['Other end', 'Address', '#Age', '#In/s', '#Out/s', '#Received', '#Sent', '#Queued'], e.links.map(l => [
    l.peer ? party(l.peer) : l.names?.join(', ') || 'an agent without a name', `${l.dialled ? '→' : '←'} ${l.address}`,
    span(l.age_ns), rate(l.in_rate), rate(l.out_rate), bytes(l.bytes_in), bytes(l.bytes_out), bytes(l.queued)]))
  : empty('No links', 'Only monitors are connected.'));

function outage(e) {
  const forget = async () => {
    const { error } = await ask({ op: 'forget', executable: e.name });
    refusal = { name: e.name, error };
    if (!error) go('map');
    redraw();
  };
  const mayForget = e.forgettable && !state.read_only;
  return alarm(`${e.name} is dead: ${e.error}. `, e.seen && `It last answered at ${clock(e.seen).slice(0, 8)}. `, 'It will show again when it is back. ',
    mayForget && [h('button', { ...once, onclick: forget }, 'Forget it'), ' ', refusal.name === e.name && refusal.error]);
}

export function draw() {
  const [, name = '', object] = state.path;
  const e = executableNamed(name);
  if (!e) return empty(`No executable named ${name}`, 'Choose one on the left.');
  const s = e.status;
  return [
    heading(e.name, e.url || 'Reached through another executable'),
    h('div.notice', e.state === 'down' && outage(e)),
    s && h('div.stack', { class: e.state },
      h('div.tiles', tile('Uptime', span(s.uptime_ns)), tile('Memory', bytes(s.memory)), tile('Goroutines', count(s.goroutines)),
        tile('Queued', bytes(s.queued)), tile('Open slots', count(s.slots)), tile('Take-overs', count(s.take_overs)), tile('Dead letters', count(s.dead_letters)),
        s.overdue_alarms + s.overdue_posts > 0 && overdueTiles([e])),
      charts(e),
      h('div.split', objectTable(e, object), object && inspector(e, object)),
      links(e)),
  ];
}

export const drawn = revealInspector;

export function press(key) {
  if (key === 'Escape' && state.path[2]) go('executable', state.path[1]);
}
