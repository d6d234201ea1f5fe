// A card for each camera, with its live image, its health and today's line counts.
const cameraCards = new Map(), visibleImages = new Set();
const imageObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) visibleImages[isIntersecting ? "add" : "delete"](target);
  refreshLiveImages();
});

function createCameraCard(camera) {
  const image = createElement("img", { alt: "" });
  const card = createElement("article", {},
    createElement("button", { "aria-label": `Enlarge ${camera.name} and edit its zones`, onclick: () => openZoneEditor(card.camera) }, image),
    createElement("div", {},
      createElement("h3", {}, camera.name, createElement("span")),
      createElement("p", { class: "muted counts" }), createElement("p", { class: "warn" })));
  findElement("#cameras").append(card);
  imageObserver.observe(image);
  return card;
}

function renderCameras(cameras) {
  findElement("#cameras").classList.toggle("few", cameras.length < 4);
  for (const camera of cameras) {
    if (!cameraCards.has(camera.id)) cameraCards.set(camera.id, createCameraCard(camera));
    const card = cameraCards.get(camera.id);
    const [state, tone] = camera.state !== "online" ? [camera.state, camera.state === "offline" ? "bad" : "muted"]
      : camera.is_moving ? ["motion", "motion"] : camera.is_overloaded ? ["overloaded", "warn"] : ["online", "good"];
    Object.assign(card, { camera, className: `camera ${camera.state} ${camera.is_moving ? "moving" : ""}` });
    Object.assign(findElement("h3 span", card), { className: `badge ${tone}`, textContent: state });
    findElement("p.warn", card).textContent = Object.values(camera.problems).join(" ");
  }
}

function renderLineCounts(counts) {
  for (const card of cameraCards.values()) {
    const texts = counts.filter(({ camera }) => camera === card.camera.name).map(({ line, direction, count }) => `${line} ${direction}: ${count}`);
    findElement(".counts", card).textContent = texts.length ? `Today, ${texts.join(" · ")}` : "";
  }
}

// An image keeps its content while the next one loads. One that is still loading is not requested again.
function refreshLiveImage(image, camera) {
  if (camera.frame_count && image.complete && (camera.state === "online" || !image.src)) {
    image.src = `api/cameras/${camera.id}/snapshot?${Date.now()}`;
  }
}

function refreshLiveImages() {
  if (zoneDialog.open) refreshLiveImage(zoneImage, cameraCards.get(editedCamera.id).camera);
  else if (!findElement("#player").open) for (const image of visibleImages) refreshLiveImage(image, image.closest(".camera").camera);
}
