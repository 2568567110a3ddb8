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

// span shows a time for which zero means that nothing was measured.
export function span(ns) {
  const s = Math.floor(ns / 1e9);
  if (!ns) return '–';
  if (s < 60) return scaled(ns, ['ns', 'µs', 'ms', 's'], 1000);
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

// duration shows a time that can really be zero, such as a lag.
export const duration = ns => (ns === 0 ? '0 s' : span(ns));

const significant = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

// decimal shows three digits of any number, and never an exponent.
export const decimal = n => (Math.abs(n) < 1e4 ? significant : compact).format(n);

// A running average that has all but died away is not worth its digits.
export const negligible = n => Math.abs(n) < 1e-4;
export const measure = n => (n !== 0 && negligible(n) ? '≈ 0' : decimal(n));

const timeOfDay = new Intl.DateTimeFormat('en-GB', { hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3 });
export const clock = at => (at ? timeOfDay.format(new Date(at)) : '');

// entryTime is the time of day of a trace's entry, or else its time from the start of its log.
export const entryTime = e => (e.elapsed_ns === undefined ? clock(e.at) : `+${(e.elapsed_ns / 1e9).toFixed(2)} s`);

export const clip = (text, most) => (text.length > most ? `${text.slice(0, Math.max(1, most - 1))}…` : text);

// clipMiddle keeps the end too, where an address has its port.
export function clipMiddle(text, most) {
  const kept = Math.floor((most - 1) / 2);
  return text.length > most ? `${text.slice(0, kept)}…${text.slice(-kept)}` : text;
}

// splitName takes counter@alpha apart.
export function splitName(party) {
  const i = party.lastIndexOf('@');
  return i < 0 ? [party, ''] : [party.slice(0, i), party.slice(i + 1)];
}

export const isFailure = verb => /^(error|sorry|deny)$/i.test(verb);
