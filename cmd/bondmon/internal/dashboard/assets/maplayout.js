// Where the Map's nodes and wires go. A layout takes a survey, and returns the places of its
// executables and guests, a path and a place for the label of each wire, and the frame of all.

export const cardSize = { width: 164, height: 72 };
export const guestSize = { width: 128, height: 38 };

const margin = 16;
const leastScale = 0.9; // Labels that are shrunk further cannot be read.

const straight = (a, b) => ({ d: `M${a.x} ${a.y}L${b.x} ${b.y}`, label: { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 } });

function frameAround(places) {
  const extent = (axis, size) => {
    const all = [...places.values()].map(place => place[axis]);
    const low = Math.min(...all) - size / 2 - margin;
    return [low, Math.max(...all) + size / 2 + margin - low];
  };
  const [left, width] = extent('x', cardSize.width);
  const [top, height] = extent('y', cardSize.height);
  return { left, top, width, height };
}

// ring stands the executables on an ellipse, and fans their guests outward.
function ring({ executables, guests, passing, edges }) {
  const n = executables.length;
  const radius = n === 1 ? 0 : Math.max(125, n * 32);
  const angleOf = i => Math.PI + (2 * Math.PI * i) / n;
  const onEllipse = (angle, reach) => ({ x: 1.7 * reach * Math.cos(angle), y: reach * Math.sin(angle) });
  const places = new Map();
  executables.forEach((e, i) => {
    const home = onEllipse(angleOf(i), radius);
    places.set(e, home);
    const around = n === 1 && passing ? [...guests.get(e), passing] : guests.get(e);
    const step = n === 1 ? (2 * Math.PI) / around.length : 0.46;
    around.forEach((guest, j) => {
      const turn = angleOf(i) + (j - (around.length - 1) / 2) * step;
      places.set(guest, { x: home.x + 250 * Math.cos(turn), y: home.y + 130 * Math.sin(turn) });
    });
  });
  // Passing clients stand between the two executables nearest the top, so that no other node moves for them.
  if (passing && n > 1) places.set(passing, onEllipse(angleOf(Math.floor(n / 4) + 0.5), radius + 30));
  const wires = edges.map(edge => ({ ...edge, ...straight(places.get(edge.from), places.get(edge.to)) }));
  return { places, wires, frame: frameAround(places) };
}

// column stacks the executables, each above its guests. Wires between them arc to the left.
function column({ executables, guests, passing, edges }, room) {
  const trunk = -cardSize.width / 2 + 16;
  const guestX = trunk + 70 + guestSize.width / 2;
  const right = guestX + guestSize.width / 2 + margin;
  const places = new Map();
  let y = 0;
  for (const e of executables) {
    places.set(e, { x: 0, y });
    y += cardSize.height / 2;
    for (const guest of guests.get(e)) {
      places.set(guest, { x: guestX, y: y + 8 + guestSize.height / 2 });
      y += 8 + guestSize.height;
    }
    y += 24 + cardSize.height / 2;
  }
  if (passing) places.set(passing, { x: (guestSize.width - cardSize.width) / 2, y });

  const frame = frameAround(places);
  const side = -cardSize.width / 2;
  const labelRoom = 30;
  const widest = Math.max(40, Math.min(frame.height / 3, room - right + side - labelRoom));
  const arc = (a, b) => {
    const rise = Math.abs(b.y - a.y);
    const bulge = 28 + (widest - 28) * (rise / frame.height);
    const [upper, lower] = a.y < b.y ? [a, b] : [b, a];
    return { d: `M${side} ${upper.y}A${bulge} ${rise / 2} 0 0 0 ${side} ${lower.y}`, label: { x: side - bulge, y: (a.y + b.y) / 2 } };
  };
  const elbow = (home, guest) => ({ d: `M${trunk} ${home.y}V${guest.y}H${guest.x}`, label: { x: trunk + 35, y: guest.y } });
  const wires = edges.map(edge => {
    const course = guests.get(edge.from).includes(edge.to) ? elbow : arc;
    return { ...edge, ...course(places.get(edge.from), places.get(edge.to)) };
  });
  const left = side - widest - labelRoom;
  return { places, wires, frame: { ...frame, left, width: right - left } };
}

// layOut chooses the ring if it can be read in so many pixels of width.
export function layOut(survey, room) {
  const wide = ring(survey);
  return wide.frame.width * leastScale <= room ? wide : column(survey, room);
}
