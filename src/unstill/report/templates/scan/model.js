// The scan's results, with the derived fields that the other scripts use.
const data = JSON.parse(findElement("#data").textContent);
const allFiles = [...data.files, ...data.archived.map((file) => ({ ...file, isArchived: true }))];

// Wall-clock times are shown as the recorder wrote them, whatever the time zone of the browser.
const parseClock = (clock) => Date.parse(`${clock.slice(0, 19)}Z`) / 1000;
const formatClock = (clock) => clock.slice(0, 19).replace("T", " ");
const formatEventTime = (event) => event.clock ? formatClock(event.clock) : formatTimecode(event.start);

function addDerivedFields(files) {
  const paths = files.map((file) => file.path.includes("://") ? [file.path] : file.path.split(/[\\/]/));
  let commonDepth = 0;
  const isCommon = (parts) => commonDepth < parts.length - 1 && parts[commonDepth] === paths[0][commonDepth];
  while (paths.length && paths.every(isCommon)) commonDepth++;
  files.forEach((file, fileIndex) => {
    file.key = `file-${fileIndex}`;
    file.name = paths[fileIndex].slice(commonDepth).join("/") || file.path;
    file.directory = paths[fileIndex].slice(commonDepth, -1).join("/");
    file.events.forEach((event, eventIndex) => {
      Object.assign(event, { file, key: `event-${fileIndex}-${eventIndex}`, length: event.end - event.start });
      event.objects ??= [];
      event.labels = [...new Set(event.objects.map((object) => object.label))];
    });
  });
}
addDerivedFields(allFiles);
