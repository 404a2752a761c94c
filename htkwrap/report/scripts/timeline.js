// One recording's cursor, readout, zoom, keys and list. Returns a function that chooses the channel to hear.
function timeline(player, audio, playOn) {
  const [view, lanes, ruler, cursor, zoom, now, side] = ["view", "lanes", "ruler", "cursor", "zoom", "now", "side"].map(
    (part) => player.querySelector(`.${part}`),
  );
  const LABEL_PIXELS = 60; // that a time on the ruler needs
  const seconds = Number(player.dataset.seconds);
  const rows = [...player.querySelectorAll(".stretches tbody tr")];
  const getTimes = (row) => row.querySelector("[data-start]").dataset;
  const spans = rows.map((row) => [Number(getTimes(row).start), Number(getTimes(row).end), row]);
  const pixel = (time) => (time / seconds) * lanes.offsetWidth;
  const isInView = (time) => pixel(time) >= view.scrollLeft && pixel(time) <= view.scrollLeft + view.clientWidth;
  let shown = [], followed = 0;

  const show = () => {
    const time = audio.currentTime;
    cursor.style.left = `${(100 * time) / seconds}%`;
    if (time !== followed && !isInView(time)) view.scrollLeft = pixel(time) - view.clientWidth / 10;
    followed = time;
    const moment = time + 0.002; // a browser may round a time down
    const current = spans.filter(([start, end]) => start <= moment && moment < end).map(([, , row]) => row);
    if (current.length === shown.length && current.every((row) => shown.includes(row))) return;
    for (const row of shown) row.classList.remove("current");
    for (const row of current) row.classList.add("current");
    shown = current;
    now.replaceChildren(
      ...current.map((row) => {
        const [voice, facts] = [".voice", ".facts"].map((cell) => row.querySelector(cell).textContent);
        const line = Object.assign(document.createElement("p"), { textContent: voice ? `${voice}: ${facts}` : facts });
        line.append(...[...row.querySelectorAll("q")].map((words) => words.cloneNode(true)));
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

  // The cursor stays where it is on the screen, or else the middle of the view does.
  const rule = () => {
    const middle = ((view.scrollLeft + view.clientWidth / 2) / lanes.offsetWidth) * seconds;
    const anchor = isInView(audio.currentTime) ? audio.currentTime : middle;
    const offset = pixel(anchor) - view.scrollLeft;
    const times = 2 ** zoom.value;
    lanes.style.width = `${100 * times}%`;
    view.scrollLeft = pixel(anchor) - offset;
    const steps = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];
    const step = steps.find((each) => pixel(each) >= Math.max(LABEL_PIXELS, view.clientWidth / 10)) ?? 14400;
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
  addEventListener("resize", rule);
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
  const distance = ({ dataset: { start, end } }, time) => Math.max(start - time, time - end + 0.001, 0);
  const nearest = (stretches, time) =>
    stretches?.reduce((best, each) => (distance(each, time) < distance(best, time) ? each : best));
  ruler.addEventListener("click", (event) => {
    const time = ((event.clientX - lanes.getBoundingClientRect().left) / lanes.offsetWidth) * seconds;
    seek(time);
    nearest(tracks.flat(), time).focus({ preventScroll: true }); // so that the keys go on from there
  });
  lanes.addEventListener("keydown", (event) => {
    const row = tracks.findIndex((track) => track.includes(reached));
    const [own, start] = [tracks[row], Number(reached.dataset.start)];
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
    if (!next) return;
    next.focus();
    changeSide(next.parentElement.dataset.channel);
    seek(Number(next.dataset.start));
  });

  const search = player.querySelector(".search");
  search.addEventListener("input", () => {
    const sought = search.value.trim().toLowerCase();
    const holds = (row) => [...row.querySelectorAll(".voice, .facts, q")].some((cell) => cell.textContent.toLowerCase().includes(sought));
    for (const row of rows) row.hidden = !holds(row);
  });
  let visited; // two stretches may begin together, so the time alone cannot say which is next
  player.querySelector(".next").addEventListener("click", () => {
    const lively = rows.filter((row) => !row.hidden && row.matches(".lively"));
    const later = shown.includes(visited)
      ? lively[lively.indexOf(visited) + 1]
      : lively.find((row) => getTimes(row).start >= audio.currentTime);
    visited = later ?? lively[0];
    visited?.scrollIntoView({ block: "nearest" });
    visited?.querySelector("[data-start]").click();
  });

  const alone = document.createElement("source");
  alone.addEventListener("error", () => (player.querySelector(".mixed").hidden = false));
  let heard = "";
  const hear = (channel) => {
    if (!side || channel === heard) return;
    heard = side.value = channel;
    alone.remove();
    if (channel) audio.prepend(Object.assign(alone, { src: side.selectedOptions[0].dataset.address }));
    audio.load();
  };
  const changeSide = (channel) => {
    if (!side || channel === heard) return;
    const [time, paused] = [audio.currentTime, audio.paused];
    hear(channel);
    audio.currentTime = time;
    if (!paused) audio.play().catch(() => {}); // a further change may interrupt it
  };
  side?.addEventListener("change", () => changeSide(side.value));
  return hear;
}
