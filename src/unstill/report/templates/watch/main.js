// Polls the health of the service, and reloads the lists when the store has changed.
const POLL_INTERVAL_MS = 1000, MIN_HISTORY_INTERVAL_MS = 5000, MAX_HISTORY_INTERVAL_MS = 60000;
let eventsRevision, historyRevision, historyTime = -Infinity;

const formatSize = (bytes) => bytes < 1e9 ? `${(bytes / 1e6).toFixed(0)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

function renderProblems(problems) {
  const container = findElement("#problems");
  container.hidden = !problems.length;
  if (container.textContent !== problems.join("")) container.replaceChildren(...problems.map((problem) => createElement("p", {}, problem)));
}

function renderHealth({ problems, cameras, sinks, media_size: mediaSize, free_space: freeSpace }) {
  const onlineCount = cameras.filter((camera) => camera.state === "online").length;
  findElement("#summary").textContent = `${onlineCount} of ${cameras.length} online · ${formatSize(mediaSize)} recorded · ${formatSize(freeSpace)} free`;
  const failingSinks = sinks.filter((sink) => sink.error);
  renderProblems([...problems, ...failingSinks.map((sink) => `Cannot notify ${sink.name}: ${sink.error}. ${sink.pending_count} waiting.`)]);
  renderCameras(cameras);
}

async function refreshFilterOptions() {
  const values = await requestApi("filters");
  for (const name of ["camera", "label", "zone"]) {
    const select = filters[name], existing = new Set([...select.options].map((option) => option.value));
    select.append(...values[`${name}s`].filter((value) => !existing.has(value)).map((value) => createElement("option", { value }, value)));
    select.parentElement.hidden = select.options.length < 2;
  }
}

async function refreshPage() {
  const health = await requestApi("health"), requests = [], historyAge = performance.now() - historyTime;
  renderHealth(health);
  refreshLiveImages();
  if (health.revision !== eventsRevision) requests.push(refreshEvents());
  const isHistoryDue = historyAge > (health.revision === historyRevision ? MAX_HISTORY_INTERVAL_MS : MIN_HISTORY_INTERVAL_MS);
  if (isHistoryDue) {
    const crossings = requestApi("crossings", { query: { ...getDayRange(new Date()), limit: 1 } });
    requests.push(refreshDays(), refreshFilterOptions(), crossings.then(({ counts }) => renderLineCounts(counts)));
  }
  await Promise.all(requests);
  eventsRevision = health.revision;
  if (isHistoryDue) [historyRevision, historyTime] = [health.revision, performance.now()];
}

async function pollService() {
  try {
    if (!document.hidden) await refreshPage();
  } catch (error) {
    eventsRevision = historyRevision = undefined;
    renderProblems([`The service does not answer, so this page is out of date. (${error.message})`]);
  }
  setTimeout(pollService, POLL_INTERVAL_MS);
}

// A link in a notification ends in #event=ID.
async function openLinkedEvent() {
  const id = new URLSearchParams(location.hash.slice(1)).get("event");
  if (location.hash) history.replaceState(null, "", location.pathname);
  if (/^\d+$/.test(id)) playEvents([await requestApi(`events/${id}`)], 0);
}

function applyFilters(changedField) {
  const date = getSelectedDate();
  if (changedField === filters.date) dayOffset = date ? Math.max(Math.round((getMidnight(new Date()) - date) / 86400000), 0) : 0;
  pageCursors = [];
  return Promise.all([refreshEvents(), refreshDays()]);
}

findElement("#filters").oninput = ({ target }) => applyFilters(target);
findElement("#filters").onsubmit = () => false;
findElement("#logout").onclick = () => requestApi("session", { method: "DELETE" }).then(() => location.reload());
window.onhashchange = openLinkedEvent;
window.onunhandledrejection = ({ reason }) => alert(reason.message);
pollService();
openLinkedEvent();
