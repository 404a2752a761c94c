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
    if (stretch && audio.currentTime >= Number(stretch.dataset.end)) audio.pause();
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
  audio.addEventListener("error", complain);
  audio.lastElementChild.addEventListener("error", complain);
  if (audio.networkState === audio.NETWORK_NO_SOURCE && audio.currentSrc) complain();

  player.addEventListener("click", (event) => {
    const clicked = event.target.closest("[data-start]");
    if (!clicked) return;
    if (!audio.paused && clicked === stretch) return audio.pause();
    hear(clicked.parentElement.dataset.channel);
    audio.currentTime = Number(clicked.dataset.start);
    stretch = clicked;
    audio.play().catch((error) => error.name === "NotSupportedError" && complain());
    // A source that failed before this script ran gives no further error.
    setTimeout(() => audio.networkState === audio.NETWORK_NO_SOURCE && complain(), 1000);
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

// The cursor, the readout, the zoom and the keys. Returns a function that chooses the channel to hear.
function timeline(player, audio, playOn) {
  const [view, lanes, ruler, cursor, zoom, now, side] = ["view", "lanes", "ruler", "cursor", "zoom", "now", "side"].map(
    (part) => player.querySelector(`.${part}`),
  );
  const seconds = Number(player.dataset.seconds);
  const readings = JSON.parse(player.dataset.readings);
  const pixel = (time) => (time / seconds) * lanes.offsetWidth;
  const isInView = (time) => pixel(time) >= view.scrollLeft && pixel(time) <= view.scrollLeft + view.clientWidth;
  let shown, followed = 0;

  const show = () => {
    const time = audio.currentTime;
    cursor.style.left = `${(100 * time) / seconds}%`;
    if (time !== followed && !isInView(time)) view.scrollLeft = pixel(time) - view.clientWidth / 10;
    followed = time;
    // Playback stops a moment after its stretch, which is then still the one to show.
    const at = (moment) => readings.filter(([start, end]) => start <= moment && moment < end);
    const ended = audio.paused && !readings.some(([start]) => Math.abs(start - time) < 0.002) ? at(time - 0.15) : [];
    const current = ended.length ? ended : at(time + 0.002);
    if (shown === (shown = String(current))) return;
    now.replaceChildren(
      ...current.map(([, , facts, words]) => {
        const line = Object.assign(document.createElement("p"), { textContent: facts });
        if (words) line.append(Object.assign(document.createElement("q"), { textContent: words }));
        return line;
      }),
    );
  };
  eachFrame(audio, show);
  audio.addEventListener("pause", show);
  const seek = (time) => {
    playOn();
    audio.currentTime = time;
    show();
  };
  ruler.addEventListener("click", (event) =>
    seek(((event.clientX - lanes.getBoundingClientRect().left) / lanes.offsetWidth) * seconds),
  );

  // The cursor stays where it is on the screen, or else the middle of the view does.
  const rule = () => {
    const middle = ((view.scrollLeft + view.clientWidth / 2) / lanes.offsetWidth) * seconds;
    const anchor = isInView(audio.currentTime) ? audio.currentTime : middle;
    const offset = pixel(anchor) - view.scrollLeft;
    const times = 2 ** zoom.value;
    lanes.style.width = `${100 * times}%`;
    view.scrollLeft = pixel(anchor) - offset;
    const steps = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];
    const step = steps.find((each) => each >= seconds / times / 10) ?? 3600;
    ruler.replaceChildren();
    for (let n = 0; (n + 0.5) * step < seconds; n++) {
      const [tick, time] = [document.createElement("span"), n * step];
      const within = step < 1 ? (time % 60).toFixed(1).padStart(4, "0") : `${time % 60}`.padStart(2, "0");
      tick.textContent = `${Math.floor(time / 60)}:${within}`;
      tick.style.left = `${(100 * time) / seconds}%`;
      ruler.append(tick);
    }
  };
  zoom.max = Math.max(1, Math.log2(seconds / 15));
  zoom.addEventListener("input", rule);
  rule();
  show();

  // Tab reaches one stretch of a recording, and the arrows the others.
  const tracks = [...lanes.querySelectorAll(".track")].map((track) => [...track.querySelectorAll("button")]);
  let reached = tracks[0][0];
  reached.tabIndex = 0;
  lanes.addEventListener("focusin", ({ target }) => {
    reached.tabIndex = -1;
    (reached = target).tabIndex = 0;
  });
  lanes.addEventListener("keydown", (event) => {
    const row = tracks.findIndex((track) => track.includes(reached));
    const [own, start] = [tracks[row], Number(reached.dataset.start)];
    const distance = (each, time) => Math.abs(each.dataset.start - time);
    const nearest = (track, time) => track?.reduce((best, each) => (distance(each, time) < distance(best, time) ? each : best));
    const moves = {
      ArrowLeft: () => own[own.indexOf(reached) - 1],
      ArrowRight: () => own[own.indexOf(reached) + 1],
      ArrowUp: () => nearest(tracks[row - 1], start),
      ArrowDown: () => nearest(tracks[row + 1], start),
      PageUp: () => own.findLast((each) => each.dataset.start <= start - 60) ?? own[0],
      PageDown: () => own.find((each) => each.dataset.start >= start + 60) ?? own.at(-1),
      Home: () => own[0],
      End: () => own.at(-1),
    };
    if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const next = moves[event.key]();
    next?.focus();
    if (next) seek(Number(next.dataset.start));
  });

  if (!side) return () => {};
  const alone = document.createElement("source");
  alone.addEventListener("error", () => (player.querySelector(".mixed").hidden = false));
  let heard = "";
  const hear = (channel) => {
    if (channel === heard) return;
    heard = side.value = channel;
    alone.remove();
    if (channel) audio.prepend(Object.assign(alone, { src: side.selectedOptions[0].dataset.address }));
    audio.load();
  };
  side.addEventListener("change", () => {
    const [time, paused] = [audio.currentTime, audio.paused];
    hear(side.value);
    audio.currentTime = time;
    if (!paused) audio.play();
  });
  return hear;
}
