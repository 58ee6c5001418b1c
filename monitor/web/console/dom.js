// Views describe the page as plain data, and `patch` makes the DOM match. Strings only ever become
// text nodes, and elements are kept, so that focus and half-typed notes survive each refresh.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/** `h("a.name", {href}, ...children)`. Children that are null or false are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = rest[0]?.constructor === Object && !rest[0].tag;
  const props = hasProps ? rest.shift() : {};
  const names = [...classes, props.class].filter(Boolean).join(" ");
  const children = rest.flat(Infinity).filter((child) => child != null && child !== false);
  return { tag, props: { ...props, class: names || null }, children };
}

export function patch(parent, children) {
  const keyOf = (node) => described.get(node)?.key ?? "";
  const wanted = new Map();
  const seen = {};
  for (const child of children) {
    const kind = child.tag ? `${child.tag}.${child.props.class?.split(" ")[0]}` : "#text";
    seen[kind] = (seen[kind] ?? 0) + 1;
    wanted.set(`${kind}:${child.props?.key ?? seen[kind]}`, child);
  }
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(keyOf(node))) kept.set(keyOf(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, child, key);
  }
}

function create(parent, child) {
  if (!child.tag) return document.createTextNode("");
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(node, child, key) {
  const before = described.get(node)?.props;
  described.set(node, { key, props: child.props });
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  patch(node, child.children);
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (name === "key" || name === "focus" || value === before?.[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value") {
      if (node !== document.activeElement) node.value = value ?? "";
    } else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!before && child.props.focus) node.focus({ preventScroll: true });
}
