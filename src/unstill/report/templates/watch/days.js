// The timeline: one row for each local day, a week at a time.
const DAYS_PER_PAGE = 7;
const dayFormat = new Intl.DateTimeFormat([], { weekday: "short", year: "numeric", month: "short", day: "numeric" });
let dayOffset = 0;

// With several cameras in view, one that is offline makes a lighter band.
const getOfflineClass = () => filters.camera.value || cameraCards.size < 2 ? "unread" : "partial";

async function playInterval(start, interval) {
  const [since, until] = [start, start + 1000 * interval].map((time) => new Date(time).toISOString());
  playEvents((await requestApi("events", { query: { ...getFilterQuery(), since, until } })).events.reverse(), 0);
}

function selectDate(date) {
  const text = new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 10);
  filters.date.value = filters.date.value === text ? "" : text;
  pageCursors = [];
  refreshEvents().then(() => findElement("#events").scrollIntoView());
}

function createDayRow(midnight, { interval, counts, offline_periods: offlinePeriods, watched_since: watchedSince }) {
  const duration = (getMidnight(midnight, 1) - midnight) / 1000;
  const toSeconds = (time) => Math.min(Math.max((new Date(time) - midnight) / 1000, 0), duration);
  const toRanges = (periods) => periods.map(({ start, end }) => [toSeconds(start), toSeconds(end ?? Date.now())]).filter(([start, end]) => end > start);
  const [dayStart, dayEnd] = [+midnight, +midnight + 1000 * duration];
  const intervals = counts.map(([start, count]) => ({ start: Date.parse(start), count })).filter(({ start }) => start >= dayStart && start < dayEnd);
  const marks = intervals.map(({ start }) => [toSeconds(start), toSeconds(start) + interval, start]);
  const currentPeriods = offlinePeriods.filter(({ camera, end }) => end || [...cameraCards.values()].some((card) => card.camera.name === camera));
  const layers = { quiet: toRanges([{ start: watchedSince }]), [getOfflineClass()]: toRanges(currentPeriods) };
  const formatTick = (seconds) => seconds === duration ? "24:00" : new Date(+midnight + 1000 * seconds).toTimeString().slice(0, 5);
  return createElement("div", { class: "row" },
    createElement("p", {},
      createElement("button", { "data-key": `day-${+midnight}`, onclick: () => selectDate(midnight) }, dayFormat.format(midnight)),
      createElement("span", { class: "muted" }, formatCount(sum(intervals.map(({ count }) => count)), "event"))),
    createTimeline(duration, layers, marks, formatTick, (start) => playInterval(start, interval)));
}

const refreshDays = createLoader(
  async () => {
    const days = Array.from({ length: DAYS_PER_PAGE }, (_, index) => getMidnight(new Date(), -dayOffset - index));
    const range = { since: days.at(-1).toISOString(), until: getMidnight(days[0], 1).toISOString() };
    return { days, timeline: await requestApi("timeline", { query: { ...getFilterQuery(), ...range } }) };
  },
  ({ days, timeline }) => {
    const section = findElement("#days");
    const firstTime = Math.min(...[timeline.watched_since, timeline.counts[0]?.[0]].filter(Boolean).map(Date.parse));
    const showPage = (offset) => () => {
      dayOffset = Math.max(offset, 0);
      refreshDays();
    };
    const rows = days.filter((day, index) => !index || getMidnight(day, 1) > firstTime).map((day) => createDayRow(day, timeline));
    for (const name of ["unread", "partial"]) findElement(`.legend .${name}`, section).parentElement.hidden = name !== getOfflineClass();
    replaceChildrenKeepingFocus(findElement(".list", section), rows);
    renderPageButtons(section, dayOffset && showPage(dayOffset - DAYS_PER_PAGE), days.at(-1) > firstTime && showPage(dayOffset + DAYS_PER_PAGE));
  });
