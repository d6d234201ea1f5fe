// Requests to the API. Paths are relative, so that a reverse proxy can serve the page under a prefix.
async function requestApi(path, { method = "GET", query = {}, body } = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`api/${path}?${parameters}`, { method, body: JSON.stringify(body), signal: AbortSignal.timeout(15000) });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error((await response.json()).error);
  return response.status === 204 ? null : response.json();
}

// Wraps an async loader so that `render` gets only the result of its most recent call.
function createLoader(load, render) {
  let latestCall = 0;
  return async () => {
    const call = ++latestCall, result = await load();
    if (call === latestCall) render(result);
  };
}

// Local midnight, `dayOffset` days from a date. Days are 23 or 25 hours long when daylight saving time changes.
const getMidnight = (date, dayOffset = 0) => new Date(date.getFullYear(), date.getMonth(), date.getDate() + dayOffset);
const getDayRange = (date) => ({ since: getMidnight(date).toISOString(), until: getMidnight(date, 1).toISOString() });
const dateTimeFormat = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hourCycle: "h23", hour: "2-digit", minute: "2-digit", second: "2-digit" });
const formatDateTime = (text) => dateTimeFormat.format(new Date(text));

const filters = findElement("#filters").elements;
const getSelectedDate = () => filters.date.value ? new Date(`${filters.date.value}T00:00`) : null;
const getFilterQuery = () => ({
  camera: filters.camera.value, label: filters.label.value, zone: filters.zone.value, starred: filters.starred.checked,
});

function renderPageButtons(section, newer, older) {
  const createButton = (text, onclick) => createElement("button", { "data-key": text, "aria-disabled": !onclick, onclick: onclick || null }, text);
  replaceChildrenKeepingFocus(findElement("nav", section), newer || older ? [createButton("← Newer", newer), createButton("Older →", older)] : []);
}
