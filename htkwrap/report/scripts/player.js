// Paper has nothing to click on, so whatever is folded opens for printing.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  for (const part of folded) part.open = true;
  addEventListener("afterprint", () => folded.forEach((part) => (part.open = false)), { once: true });
});

// Inside a [data-player], a click on a [data-start] plays that stretch of its <audio>.
for (const player of document.querySelectorAll("[data-player]")) {
  const audio = player.querySelector("audio");
  let stretch = null; // at whose end playback stops
  const hear = player.querySelector(".lanes") ? timeline(player, audio, () => (stretch = null)) : () => {};

  const stopAtEnd = () => {
    if (!stretch || audio.currentTime < Number(stretch.dataset.end)) return;
    audio.pause();
    audio.currentTime = stretch.dataset.end - 0.005; // it ran over, and the cursor belongs in what was heard
  };
  eachFrame(audio, stopAtEnd);
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    player.classList.add("playing");
  });
  audio.addEventListener("pause", () => {
    if (!audio.paused) return; // another stretch has begun since
    stretch = null;
    player.classList.remove("playing");
  });
  audio.addEventListener("seeking", () => {
    const { start, end } = stretch?.dataset ?? {};
    if (audio.currentTime >= end || audio.currentTime < start - 0.1) stretch = null; // the listener has moved on
  });

  const complain = () => (player.querySelector(".unplayable").hidden = false);
  audio.addEventListener("loadedmetadata", () => (player.querySelector(".unplayable").hidden = true));
  audio.addEventListener("error", complain);
  audio.lastElementChild.addEventListener("error", complain);
  if (audio.networkState === audio.NETWORK_NO_SOURCE && audio.currentSrc) complain();

  player.addEventListener("click", (event) => {
    const clicked = event.target.closest("[data-start]");
    if (!clicked) return;
    if (!audio.paused && clicked === stretch) return audio.pause();
    // A source that failed before this script ran gives no further error, unless it is tried again.
    if (audio.networkState === audio.NETWORK_NO_SOURCE) audio.load();
    hear(clicked.closest("[data-channel]")?.dataset.channel);
    audio.currentTime = Number(clicked.dataset.start);
    stretch = clicked;
    audio.play().catch((error) => error.name === "NotSupportedError" && complain());
  });
}

function eachFrame(audio, action) {
  let frame;
  const again = () => {
    action();
    cancelAnimationFrame(frame);
    if (!audio.paused) frame = requestAnimationFrame(again);
  };
  // A hidden tab gets no frames.
  for (const event of ["play", "timeupdate", "seeking"]) audio.addEventListener(event, again);
}
