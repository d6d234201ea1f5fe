// The timelines by file and by day.
const SECONDS_PER_DAY = 86400;
const toMark = (event) => [event.start, event.end, event];

// Time outside --start and --end is not included: it stays blank.
function getUnreadRanges(file) {
  const endsEarly = file.status !== "ok" && file.duration - file.scanned[1] > 0.5;
  return endsEarly ? [...file.gaps, [file.scanned[1], file.duration]] : file.gaps;
}

// Motion that the command's filters or the page's filters hide.
function getFilteredRanges(file) {
  const visibleEvents = new Set(file.visibleEvents);
  return [...file.filtered, ...file.events.filter((event) => !visibleEvents.has(event)).map(toMark)];
}

function formatEventCount(visibleCount, filteredCount) {
  const total = formatCount(visibleCount + filteredCount, "event");
  return filteredCount ? `${visibleCount} of ${total}` : total;
}

function createFileRow(file) {
  const scannedSeconds = file.scanned[1] - file.scanned[0], filteredRanges = getFilteredRanges(file);
  const partialText = file.duration - scannedSeconds > 0.5 ? `${formatDuration(scannedSeconds)} scanned, of ` : "";
  const summary = file.status !== "failed"
    && `${formatEventCount(file.visibleEvents.length, filteredRanges.length)} in ${partialText}${formatDuration(file.duration)}`;
  const heading = createElement("p", {},
    createElement("button", { "data-key": file.key, onclick: () => selectFile(file), title: file.path }, file.name),
    file.status !== "ok" && createElement("span", { class: `badge ${file.status === "failed" ? "bad" : "warn"}` }, file.status),
    file.status === "ok" && file.occupancy === "uncertain" && createElement("span", { class: "badge warn" }, "uncertain"),
    file.isArchived && createElement("span", { class: "badge" }, "earlier run"),
    createElement("span", { class: "muted" }, [file.clock && formatClock(file.clock), summary].filter(Boolean).join(" · ")));
  const layers = {
    quiet: [file.scanned], unread: getUnreadRanges(file), filtered: [...file.carriedFiltered, ...filteredRanges],
  };
  const bar = file.frames && file.duration
    ? createTimeline(file.duration, layers, [...file.carriedMarks, ...file.visibleEvents.map(toMark)], formatTimecode, playEvent)
    : createTimeline(1, { unread: [[0, 1]] }, [], () => "");
  const problems = file.problems.length && createElement("p", { class: "warn" }, file.problems.join(" "));
  return createElement("div", { class: "row" }, heading, bar, problems);
}

// An event that crosses a join is listed under its first file, and drawn on the following ones too.
function carryEventsAcrossJoins(files) {
  let marks = [], filteredRanges = [];
  for (const file of files) {
    Object.assign(file, { carriedMarks: marks, carriedFiltered: filteredRanges });
    const shiftToNextFile = (ranges) => ranges
      .map(([start, end, event]) => [start - file.duration, end - file.duration, event]).filter(([, end]) => end > 0.2);
    marks = shiftToNextFile([...marks, ...file.visibleEvents.map(toMark)]);
    filteredRanges = shiftToNextFile([...filteredRanges, ...getFilteredRanges(file)]);
  }
}

// One group for each day and directory, since a directory usually holds one camera's files.
function groupByDay(files) {
  const days = new Map();
  for (const file of files.filter((candidate) => candidate.clock && candidate.frames)) {
    const origin = parseClock(file.clock);
    const camera = file.directory.replace(/(^|\/)[\d\-_. ]{8,}(\/\d\d)?$|(^|\/)\d{4}(\/\d\d)+$/, "");
    const layers = {
      quiet: [file.scanned], unread: getUnreadRanges(file), filtered: getFilteredRanges(file), marks: file.visibleEvents.map(toMark),
    };
    for (const [layer, ranges] of Object.entries(layers)) {
      for (const [start, end, event] of ranges) {
        const firstMidnight = Math.floor((origin + start) / SECONDS_PER_DAY) * SECONDS_PER_DAY;
        for (let midnight = firstMidnight; midnight < origin + end; midnight += SECONDS_PER_DAY) {
          const key = `${new Date(midnight * 1000).toISOString().slice(0, 10)} ${camera}`;
          if (!days.has(key)) days.set(key, { key, midnight, quiet: [], unread: [], filtered: [], marks: [] });
          days.get(key)[layer].push([origin + start - midnight, origin + end - midnight, event]);
        }
      }
    }
  }
  return [...days.values()].sort((a, b) => a.key.localeCompare(b.key));
}

function createDayRow({ key, midnight, marks, ...layers }) {
  const weekday = new Date(midnight * 1000).toLocaleDateString("en", { weekday: "short", timeZone: "UTC" });
  const heading = createElement("p", {},
    createElement("b", {}, `${weekday} ${key}`),
    createElement("span", { class: "muted" }, formatEventCount(marks.length, layers.filtered.length)));
  const bar = createTimeline(SECONDS_PER_DAY, layers, marks, (time) => formatTimecode(time).slice(0, 5), playEvent);
  return createElement("div", { class: "row" }, heading, bar);
}

function renderTimelines(files) {
  carryEventsAcrossJoins(allFiles);
  const problemsFirst = files.toSorted((a, b) => (a.status === "ok") - (b.status === "ok"));
  renderPagedList(findElement("#files"), problemsFirst, 10, createFileRow);
  findElement("#filtered-legend").hidden = !files.some((file) => getFilteredRanges(file).length);
  const days = groupByDay(files);
  findElement("#days").hidden = !days.length;
  renderPagedList(findElement("#days"), days, 7, createDayRow);
}
