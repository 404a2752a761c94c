// Inside a [data-player], a click on a [data-start] plays that stretch of its <audio>.
for (const player of document.querySelectorAll("[data-player]")) {
  const audio = player.querySelector("audio");
  const cursor = player.querySelector(".cursor");
  let end = Infinity;

  const follow = () => {
    if (audio.currentTime >= end) {
      end = Infinity;
      audio.pause();
    }
    if (cursor) cursor.style.left = `${(100 * audio.currentTime) / player.dataset.seconds}%`;
  };
  const followEachFrame = () => {
    follow();
    if (!audio.paused) requestAnimationFrame(followEachFrame);
  };
  audio.addEventListener("timeupdate", follow); // a hidden tab gets no frames
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    player.classList.add("playing");
    followEachFrame();
  });
  audio.addEventListener("pause", () => player.classList.remove("playing"));
  audio.addEventListener("seeking", () => {
    if (audio.currentTime >= end) end = Infinity; // the listener has moved on
  });
  const complain = () => (player.querySelector(".unplayable").hidden = false);
  audio.addEventListener("error", complain);
  audio.lastElementChild.addEventListener("error", complain);
  if (audio.networkState === audio.NETWORK_NO_SOURCE && audio.currentSrc) complain();

  player.addEventListener("click", (event) => {
    const stretch = event.target.closest("[data-start]");
    if (!stretch) return;
    if (!audio.paused && end === Number(stretch.dataset.end)) return audio.pause();
    audio.currentTime = Number(stretch.dataset.start);
    end = Number(stretch.dataset.end);
    audio.play().catch((error) => error.name === "NotSupportedError" && complain());
    const now = player.querySelector(".now");
    if (now) now.textContent = stretch.title;
  });

  const zoom = player.querySelector(".zoom");
  if (!zoom) continue;
  const [view, lanes, ruler] = [".view", ".lanes", ".ruler"].map((part) => player.querySelector(part));
  const seconds = Number(player.dataset.seconds);
  const rule = () => {
    const middle = (view.scrollLeft + view.clientWidth / 2) / lanes.offsetWidth;
    const times = 2 ** zoom.value;
    lanes.style.width = `${100 * times}%`;
    view.scrollLeft = middle * lanes.offsetWidth - view.clientWidth / 2;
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
}
