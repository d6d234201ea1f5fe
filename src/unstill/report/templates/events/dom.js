// DOM and formatting helpers for the pages that list events. Strings become text nodes, never markup.
const findElement = (selector, root = document) => root.querySelector(selector);

function createElement(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "path", "polygon"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function formatTimecode(seconds) {
  const fields = [seconds / 3600, (seconds / 60) % 60, seconds % 60];
  return fields.map((field) => String(Math.floor(field)).padStart(2, "0")).join(":");
}

function formatDuration(seconds) {
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  return seconds < 3597 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// Replaces the children. If one had the focus, it goes to the new element with the same data-key.
function replaceChildrenKeepingFocus(container, children) {
  const key = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...children);
  if (key) findElement(`[data-key="${CSS.escape(key)}"]`, container)?.focus({ preventScroll: true });
}

// Fills the section's .list and nav. Only one page of items is in the DOM, so long lists stay fast.
function renderPagedList(section, items, pageSize, renderItem, pageIndex = 0) {
  const start = pageIndex * pageSize, end = Math.min(start + pageSize, items.length);
  replaceChildrenKeepingFocus(findElement(".list", section), items.slice(start, end).map(renderItem));
  const createPageButton = (text, label, targetIndex) => {
    // A button with the disabled attribute would lose the focus on the first and last page.
    const isDisabled = targetIndex < 0 || targetIndex * pageSize >= items.length;
    const onclick = () => {
      if (isDisabled) return;
      renderPagedList(section, items, pageSize, renderItem, targetIndex);
      section.scrollIntoView();
    };
    return createElement("button", { "data-key": label, "aria-label": label, "aria-disabled": isDisabled, onclick }, text);
  };
  replaceChildrenKeepingFocus(findElement("nav", section), items.length <= pageSize ? [] : [
    createPageButton("←", "Previous page", pageIndex - 1),
    createElement("span", { class: "muted" }, `${start + 1}–${end} of ${items.length.toLocaleString("en")}`),
    createPageButton("→", "Next page", pageIndex + 1),
  ]);
}

function createEventCard({ key, thumbnailUrl, title, detail, subtitle, badges = [], onSelect }) {
  return createElement("button", { class: "event", "data-key": key, onclick: onSelect },
    thumbnailUrl && createElement("img", { src: thumbnailUrl, loading: "lazy", alt: "" }),
    createElement("div", {},
      createElement("b", {}, title), createElement("span", {}, detail),
      createElement("small", { class: "muted" }, subtitle),
      ...badges.map((badge) => createElement("span", { class: "badge" }, badge))));
}
