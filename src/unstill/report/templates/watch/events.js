// The event list, starring and the player.
const EVENTS_PER_PAGE = 24;
const playerDialog = findElement("#player"), playerVideo = findElement("video", playerDialog);
let pageCursors = [], playingEvent;

const formatEventLength = (event) => event.end ? formatDuration((new Date(event.end) - new Date(event.start)) / 1000) : "Recording";

const playEvents = createPlayer(playerDialog, (event) => {
  playingEvent = event;
  findElement(".star", playerDialog)?.remove();
  findElement("h3", playerDialog).after(createStarButton(event, "player"));
  const remark = event.status === "interrupted" ? "interrupted when the service ended" : !event.clip && "no clip";
  return {
    key: `event-${event.id}`,
    title: `${formatDateTime(event.start)} · ${event.camera}`,
    caption: [formatEventLength(event), ...event.labels, ...event.zones, remark].filter(Boolean).join(" · "),
    thumbnailUrl: event.snapshot && encodePath(event.snapshot),
    videoUrl: event.clip && encodePath(event.clip),
  };
});

// For a codec that this browser lacks, the server makes an H.264 copy. A browser may also play only the sound.
const showPlaybackError = playerVideo.onerror;
function playPreview() {
  if (playerVideo.src.endsWith("/preview")) return showPlaybackError();
  playerVideo.src = `api/events/${playingEvent.id}/preview`;
  playerVideo.play().catch(() => {});
}
playerVideo.onerror = playPreview;
playerVideo.onloadedmetadata = () => playerVideo.videoWidth || playPreview();

function createStarButton(event, location) {
  const button = createElement("button", {
    class: "star", "data-key": `${location}-star-${event.id}`, "aria-label": "Star", title: "A starred event is never deleted",
  });
  const renderState = () => Object.assign(button, { ariaPressed: event.starred, textContent: event.starred ? "★" : "☆" });
  button.onclick = async () => {
    event.starred = (await requestApi(`events/${event.id}`, { method: "PATCH", body: { starred: !event.starred } })).starred;
    renderState();
  };
  return renderState();
}

function createCard(event, index, events) {
  const card = createEventCard({
    key: `event-${event.id}`,
    // The snapshot is replaced by a better one when the event ends.
    thumbnailUrl: event.snapshot && `${encodePath(event.snapshot)}?${event.status}`,
    title: formatDateTime(event.start),
    detail: formatEventLength(event),
    subtitle: event.camera,
    badges: [...event.labels, ...event.zones],
    onSelect: () => playEvents(events, index),
  });
  return createElement("div", { class: "starrable" }, card, createStarButton(event, "list"));
}

let renderedPage;
const refreshEvents = createLoader(
  () => {
    const date = getSelectedDate(), range = date && getDayRange(date);
    return requestApi("events", { query: { ...getFilterQuery(), ...range, limit: EVENTS_PER_PAGE, cursor: pageCursors.at(-1) } });
  },
  (page) => {
    const section = findElement("#events"), { events, next_cursor: nextCursor } = page;
    const showPage = (cursors) => () => {
      pageCursors = cursors;
      refreshEvents().then(() => section.scrollIntoView());
    };
    renderPageButtons(section, pageCursors.length && showPage(pageCursors.slice(0, -1)), nextCursor && showPage([...pageCursors, nextCursor]));
    findElement("h2 .muted", section).textContent = events.length ? "" : "none";
    if (renderedPage !== JSON.stringify(events)) replaceChildrenKeepingFocus(findElement(".list", section), events.map(createCard));
    renderedPage = JSON.stringify(events);
  });
