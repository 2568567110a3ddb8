// Calls to bondmon. Each yields any number of results and then ends.

const calls = new Map();
let socket;
let lastID = 0;

// connect keeps a socket open, and tells onChange whether it is.
export function connect(onChange) {
  socket = new WebSocket(new URL('socket', location.href).href.replace(/^http/, 'ws'));
  socket.onopen = () => onChange(true);
  socket.onmessage = ({ data }) => {
    const { id, result, end, error } = JSON.parse(data);
    const call = calls.get(id);
    if (end) calls.delete(id);
    end ? call?.onEnd(error) : call?.onResult(result);
  };
  socket.onclose = () => {
    const open = [...calls.values()];
    calls.clear();
    open.forEach(call => call.onEnd(offline));
    onChange(false);
    setTimeout(connect, 1000, onChange);
  };
}

export const offline = 'bondmon is not answering';

// stream returns a function that ends the call, without calling onEnd.
export function stream(request, onResult, onEnd = () => {}) {
  if (socket.readyState !== WebSocket.OPEN) {
    queueMicrotask(() => onEnd(offline));
    return () => {};
  }
  const id = ++lastID;
  calls.set(id, { onResult, onEnd });
  socket.send(JSON.stringify({ ...request, id }));
  return () => calls.delete(id) && socket.send(JSON.stringify({ op: 'cancel', id }));
}

// ask resolves to {result} or {error}.
export const ask = request => new Promise(resolve => {
  let result;
  stream(request, r => { result = r; }, error => resolve({ result, error }));
});
