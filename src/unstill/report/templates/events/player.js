// Controls the dialog of player.html, and returns play(items, index).
// describeItem(item) returns { key, title, caption, thumbnailUrl, videoUrl, downloadUrl, startTime }.
function createPlayer(dialog, describeItem) {
  const [video, image, link, warning] = ["video", "img", "a", ".warn"].map((selector) => findElement(selector, dialog));
  let playlist = [], currentIndex = -1, currentKey;

  // A rejection leaves the controls usable, and video.onerror reports an unsupported codec.
  const startPlayback = () => video.play().catch(() => {});

  function play(items, index) {
    if (!items[index]) return;
    const { key, title, caption, thumbnailUrl, videoUrl, downloadUrl, startTime } = describeItem(items[index]);
    [playlist, currentIndex, currentKey] = [items, index, key];
    findElement("h3", dialog).textContent = title;
    findElement(".muted", dialog).textContent = caption;
    findElement("[name=previous]", dialog).ariaDisabled = index === 0;
    findElement("[name=next]", dialog).ariaDisabled = index === items.length - 1;
    warning.hidden = true;
    video.hidden = link.hidden = !videoUrl;
    image.hidden = Boolean(videoUrl) || !thumbnailUrl;
    if (thumbnailUrl) image.src = video.poster = thumbnailUrl;
    if (videoUrl) {
      link.href = downloadUrl ?? videoUrl;
      video.src = videoUrl;
      video.currentTime = startTime ?? 0;
      startPlayback();
    } else video.pause();
    if (!dialog.open) {
      dialog.showModal();
      dialog.focus();  // showModal focuses the Close button, which Space would activate.
    }
  }

  for (const [name, offset] of [["previous", -1], ["next", 1]]) {
    findElement(`[name=${name}]`, dialog).onclick = (click) => {
      play(playlist, currentIndex + offset);
      if (click.detail) dialog.focus();  // After a mouse click, Space pauses the video instead of repeating the click.
    };
  }
  findElement("[name=close]", dialog).onclick = () => dialog.close();
  video.onerror = () => { warning.hidden = false; };
  dialog.onclose = () => {
    video.pause();
    findElement(`[data-key="${CSS.escape(currentKey)}"]`)?.focus({ preventScroll: true });
  };
  dialog.onkeydown = (keyEvent) => {
    if (keyEvent.target === video || keyEvent.altKey || keyEvent.metaKey) return;
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[keyEvent.key];
    if (offset) play(playlist, currentIndex + offset);
    if (keyEvent.key === " " && keyEvent.target === dialog) {
      keyEvent.preventDefault();
      if (video.paused && !video.hidden) startPlayback();
      else video.pause();
    }
  };
  return play;
}
