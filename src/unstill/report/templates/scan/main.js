// The totals, the filters, the event list and the object gallery.
const PLAYBACK_LEAD_SECONDS = 1;
const filters = findElement("#filters").elements;
let visibleEvents = [];

const playEvents = createPlayer(findElement("#player"), (event) => ({
  key: event.key,
  title: `${event.file.name} · ${formatEventTime(event)}`,
  caption: `${formatTimecode(event.start)} to ${formatTimecode(event.end)} · ${event.score}% of the frame`,
  thumbnailUrl: event.thumbnail && encodePath(event.thumbnail),
  videoUrl: event.clip && encodePath(event.preview ?? event.clip),
  downloadUrl: event.clip && encodePath(event.clip),
  // A copied clip starts at a keyframe, which can be long before the motion.
  startTime: Math.max(event.start - (event.clip_start ?? event.start) - PLAYBACK_LEAD_SECONDS, 0),
}));

function playEvent(event) {
  playEvents(visibleEvents, visibleEvents.indexOf(event));
}

function selectFile(file) {
  filters.file.value = filters.file.value === file.name ? "" : file.name;
  showScene(file);
  handleFilterChange();
}

const createCard = (event) => createEventCard({
  key: event.key,
  thumbnailUrl: event.thumbnail && encodePath(event.thumbnail),
  title: formatEventTime(event),
  detail: formatDuration(event.length),
  subtitle: event.file.name + (event.file.isArchived ? " (earlier run)" : ""),
  badges: [...event.labels, ...event.zones],
  onSelect: () => playEvent(event),
});

const createObjectCard = ({ object, event }) => createEventCard({
  key: `${event.key}-${object.track_id}`,
  thumbnailUrl: encodePath(object.crop),
  title: object.label,
  detail: object.label === "unknown" ? "" : `${Math.round(100 * object.confidence)}%`,
  subtitle: [object.detail !== object.label && object.detail, formatEventTime(event)].filter(Boolean).join(" · "),
  onSelect: () => playEvent(event),
});

// A complete file name selects that file alone. Any other text matches part of a name.
function filterFiles(files) {
  const text = filters.file.value, exactMatches = files.filter((file) => file.name === text);
  return (exactMatches.length ? exactMatches : files.filter((file) => file.name.toLowerCase().includes(text.toLowerCase())))
    .filter((file) => !filters.occupancy.value || file.occupancy === filters.occupancy.value);
}

function matchesFilters(event) {
  const { zone, label, min_length: minLength, since, until } = filters, start = event.clock && parseClock(event.clock);
  return (!zone.value || event.zones.includes(zone.value))
    && (!label.value || event.labels.includes(label.value))
    && event.length >= Number(minLength.value) - 1e-6
    && !(start && since.value && start + event.length < parseClock(since.value))
    && !(start && until.value && start >= parseClock(until.value));
}

function renderResults() {
  const listedFiles = filters.archived.checked ? allFiles : data.files, files = filterFiles(listedFiles);
  for (const file of allFiles) file.visibleEvents = [];
  for (const file of files) file.visibleEvents = file.events.filter(matchesFilters);
  visibleEvents = files.flatMap((file) => file.visibleEvents);
  const order = filters.order.value;
  if (order !== "time") visibleEvents.sort((a, b) => b[order] - a[order]);
  else if (visibleEvents.every((event) => event.clock)) visibleEvents.sort((a, b) => parseClock(a.clock) - parseClock(b.clock));

  const totalCount = sum(listedFiles.map((file) => file.events.length + file.filtered.length));
  findElement("#shown").textContent = !totalCount ? "none in what was read"
    : visibleEvents.length < totalCount ? `${visibleEvents.length} of ${totalCount}` : totalCount;
  renderPagedList(findElement("#events"), visibleEvents, 24, createCard);

  const objects = visibleEvents.flatMap((event) => event.objects.map((object) => ({ object, event })))
    .filter(({ object }) => object.crop && (!filters.label.value || object.label === filters.label.value));
  findElement("#objects").hidden = !objects.length;
  findElement("#objects h2 span").textContent = objects.length;
  renderPagedList(findElement("#objects"), objects, 48, createObjectCard);
  renderTimelines(files);
}

function renderTotals() {
  const events = data.files.flatMap((file) => file.events);
  const countFiles = (status) => data.files.filter((file) => file.status === status).length;
  const getReadSeconds = (file) => file.scanned[1] - file.scanned[0] - sum(file.gaps.map(([start, end]) => end - start));
  const totals = [
    ["Events", events.length.toLocaleString("en")],
    ["Filtered out", sum(data.files.map((file) => file.filtered.length))],
    ["Motion", formatDuration(sum(events.map((event) => event.length)))],
    ["Footage scanned", formatDuration(Math.max(sum(data.files.map(getReadSeconds)), 0))],
    ["Files", data.files.length.toLocaleString("en")],
    ["Damaged", countFiles("damaged"), "warn"],
    ["Unreadable", countFiles("failed"), "bad"],
  ];
  findElement("#totals").append(...totals.filter(([, value]) => value).map(([name, value, className = ""]) =>
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", { class: className }, String(value)))));
}

// The filters are kept in the URL fragment, so that Back, reloading and bookmarks restore them with the list.
function handleFilterChange() {
  const entries = [...new FormData(findElement("#filters"))].filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
  renderResults();
}

function restoreFilters() {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const control of filters) {
    if (control.type === "checkbox") control.checked = values.has(control.name);
    else control.value = values.get(control.name) ?? "";
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
  renderResults();
}

function populateSelect(select, values, minCount) {
  const options = [...new Set(values)].filter(Boolean);
  select.append(...options.map((value) => createElement("option", { value }, value)));
  select.parentElement.hidden = options.length < minCount;
}

const allEvents = allFiles.flatMap((file) => file.events);
populateSelect(filters.zone, [...data.zones.map((zone) => zone.name), ...allEvents.flatMap((event) => event.zones)], 1);
populateSelect(filters.label, allEvents.flatMap((event) => event.labels).sort(), 1);
populateSelect(filters.occupancy, allFiles.map((file) => file.occupancy).sort(), 2);
filters.since.parentElement.hidden = filters.until.parentElement.hidden = !allEvents.some((event) => event.clock);
findElement("#filters").onsubmit = () => false;
findElement("#filters").oninput = handleFilterChange;
window.onhashchange = restoreFilters;
renderTotals();
restoreFilters();
