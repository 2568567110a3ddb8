// Draws each snapshot that the warehouse sends.

const voteLasts = 400; // ms
const byId = id => document.getElementById(id);

// draw gives a group one element for each item, and reuses those that it has.
function draw(id, tag, items, describe) {
  const group = byId(id);
  while (group.children.length > items.length) group.lastChild.remove();
  items.forEach((item, i) => {
    const element = group.children[i] ?? group.appendChild(document.createElementNS(group.namespaceURI, tag));
    const {text, ...attributes} = describe(item);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text) element.textContent = text;
  });
}

function showLayout(waypoints) {
  const [width, height] = [0, 1].map(axis => Math.max(...waypoints.map(w => w.at[axis])));
  document.querySelector('svg').setAttribute('viewBox', `-6 ${-height - 4} ${width + 12} ${height + 10}`);
  byId('roads').setAttribute('d', waypoints.flatMap(w => w.next.map(i => `M${w.at}L${waypoints[i].at}`)).join(''));
}

const ballots = new Map(); // the latest vote between each two vehicles

function showSnapshot({totals, votes, vehicles}) {
  const outline = polygon => ({points: polygon.join(' ')});
  const placed = vehicles.filter(v => v.body);
  const middles = new Map(placed.map(v => [v.name, [0, 1].map(axis => (v.body[0][axis] + v.body[2][axis]) / 2)]));
  const now = performance.now();
  for (const vote of votes ?? []) ballots.set(`${vote.voter} ${vote.requester}`, {...vote, at: now});
  for (const [key, vote] of ballots) {
    if (now - vote.at > voteLasts || !middles.has(vote.voter) || !middles.has(vote.requester)) ballots.delete(key);
  }

  draw('zones', 'circle', vehicles, ({zone}) => ({cx: zone.center[0], cy: zone.center[1], r: zone.radius}));
  draw('locked', 'polygon', vehicles.flatMap(v => v.locked ?? []), outline);
  draw('requested', 'polygon', vehicles.flatMap(v => v.requested ?? []), outline);
  draw('vehicles', 'polygon', placed, v => ({...outline(v.body), class: v.task}));
  const bound = placed.filter(v => v.destination);
  draw('bearings', 'path', bound, v => ({d: `M${middles.get(v.name)}L${v.destination}`, class: v.task}));
  draw('goals', 'circle', bound, v => ({cx: v.destination[0], cy: v.destination[1], r: 0.55, class: v.task}));
  draw('names', 'text', [...middles], ([name, [x, y]]) => ({x, y: -y - 1.3, text: name}));
  draw('ballots', 'path', [...ballots.values()], vote => ({
    d: `M${middles.get(vote.voter)}L${middles.get(vote.requester)}`,
    class: vote.allowed ? 'allow' : 'deny',
    opacity: 1 - (now - vote.at) / voteLasts,
  }));
  for (const [name, count] of Object.entries(totals)) {
    if (byId(name)) byId(name).textContent = count.toLocaleString('en');
  }
  byId('state').textContent = `${placed.length} of ${vehicles.length} vehicles on the floor`;
}

for (const box of document.querySelectorAll('input')) {
  box.onchange = () => { byId(box.name).style.display = box.checked ? '' : 'none'; };
  box.onchange();
}

const live = new EventSource('live');
live.addEventListener('layout', event => showLayout(JSON.parse(event.data)));
live.addEventListener('snapshot', event => showSnapshot(JSON.parse(event.data)));
live.addEventListener('end', () => {
  live.close();
  byId('state').textContent = 'The warehouse has closed.';
});
live.onerror = () => { byId('state').textContent = 'The warehouse does not answer.'; };
