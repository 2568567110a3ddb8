const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = n => whole.format(n);
export const rate = n => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

function scaled(value, units, step) {
  let i = 0;
  for (; value >= 999.5 && i < units.length - 1; i++) value /= step;
  return `${Number(value.toPrecision(3))} ${units[i]}`;
}

export const bytes = n => scaled(Math.round(n), ['B', 'KiB', 'MiB', 'GiB'], 1024);

export function span(ns) {
  const s = Math.floor(ns / 1e9);
  if (!ns) return '–';
  if (s < 60) return scaled(ns, ['ns', 'µs', 'ms', 's'], 1000);
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

const timeOfDay = new Intl.DateTimeFormat('en-GB', { hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3 });
export const clock = at => (at ? timeOfDay.format(new Date(at)) : '');

export const clip = (text, most) => (text.length > most ? `${text.slice(0, Math.max(1, most - 1))}…` : text);

// splitName takes counter@alpha apart.
export function splitName(party) {
  const i = party.lastIndexOf('@');
  return i < 0 ? [party, ''] : [party.slice(0, i), party.slice(i + 1)];
}

export const isFailure = verb => /^(error|sorry|deny)$/i.test(verb);
