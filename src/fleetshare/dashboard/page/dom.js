// Elements. Names and messages come from users, so they only ever become text nodes.

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") for (const [property, text] of Object.entries(value)) made.style.setProperty(property, text);
    else if (value !== undefined && value !== false) made.setAttribute(name, value);
  }
  made.append(...children.flat(3).filter(Boolean));
  return made;
}

// Changes only what differs. So no element may have a listener of its own: the document has them all.
export function update(parent, ...children) {
  const had = parent.contains(document.activeElement) && document.activeElement.closest("a"), key = had && keyOf(had);
  patch(parent, element("div", {}, ...children));
  if (had && !(had.isConnected && keyOf(had) === key)) {
    [...parent.querySelectorAll("a")].find((each) => keyOf(each) === key)?.focus({ preventScroll: true });
  }
}

function keyOf(link) {
  return `${link.closest("section")?.id} ${link.dataset.key ?? link.getAttribute("href")}`;
}

function patch(old, wanted) {
  const children = [...wanted.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(child);
    else if (present.nodeName !== child.nodeName) present.replaceWith(child);
    else if (present.nodeType === Node.TEXT_NODE) present.data === child.data || (present.data = child.data);
    else if (!present.isEqualNode(child)) patch(withAttributes(present, child), child);
  });
}

function withAttributes(old, wanted) {
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the page's policy allows no other way
    else old.setAttribute(name, value);
  }
  return old;
}
