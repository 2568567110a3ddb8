// Views describe elements with h, and patch brings the page in line with them, so
// that focus, selection and typing outlive each update. Strings only ever become
// text nodes and attribute values.

const svgTags = new Set(['svg', 'g', 'path', 'line', 'rect', 'circle', 'text', 'title', 'defs', 'marker']);

// h('a.link', {href, onclick}, ...children). Children that are false or null are left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const props = rest[0]?.constructor === Object && !rest[0].tag ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  return { tag, props, children: rest.flat(Infinity).filter(child => child != null && child !== false) };
}

export function patch(parent, children) {
  children.forEach((child, i) => {
    let node = parent.childNodes[i];
    if (!node || node.made?.tag !== child.tag || node.made?.props.key !== child.props?.key) {
      const fresh = create(child.tag);
      node ? node.replaceWith(fresh) : parent.append(fresh);
      node = fresh;
    }
    if (child.tag) update(node, child);
    else if (node.data !== String(child)) node.data = child;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function create(tag) {
  if (!tag) return document.createTextNode('');
  return svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
}

function update(node, made) {
  const before = node.made?.props ?? {};
  node.made = made;
  patch(node, made.children);
  for (const name of new Set([...Object.keys(before), ...Object.keys(made.props)])) {
    const value = made.props[name];
    if (name === 'key' || value === before[name]) continue;
    if (name.startsWith('on') || name === 'value' || name === 'checked') node[name] = value ?? null;
    else if (name === 'css') node.style.cssText = value ?? '';
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
  }
  // Options are patched by position, so a new one can take the place of the one that was chosen.
  const chosen = made.tag === 'select' ? made.props.value : null;
  if (chosen != null && node.value !== String(chosen)) node.value = chosen;
}

// pressable gives a button's manners to something that cannot be one.
export const pressable = action => ({
  tabindex: 0, role: 'button', onclick: action,
  onkeydown: event => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    action();
  },
});
