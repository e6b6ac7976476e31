// Shows a chart's values at the place of the pointer, a finger or the arrow keys.
const cursor = { share: 0.5, row: 0 };  // The share is of the chart's length.
const readings = new WeakMap();

function readingsOf(plot) {
  if (!readings.has(plot)) readings.set(plot, JSON.parse(plot.dataset.readings));
  return readings.get(plot);
}

function clockTime(seconds) {
  const days = Math.floor(seconds / 86400);
  return (days ? `${days}-` : "") + new Date(seconds * 1000).toISOString().slice(11, 19);
}

function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

function hideValues() {
  for (const each of document.querySelectorAll(".rule, .values")) each.hidden = true;
}

function showValues(plot) {
  const { length_s, unit, rows, by_row } = readingsOf(plot);
  cursor.share = clamp(cursor.share, 0, 0.99999);
  cursor.row = clamp(cursor.row, 0, rows.length - 1);
  const seconds = cursor.share * length_s;
  const lines = (by_row ? [rows[cursor.row]] : rows).map(([label, steps]) => {
    const step = steps.find(([start, end]) => start <= seconds && seconds < end);
    return (rows.length > 1 ? `${label}: ` : "") + (step ? step[2] + unit : "no reading");
  });
  hideValues();
  for (const rule of plot.closest(".chart").querySelectorAll(".rule")) {
    rule.style.left = `${100 * cursor.share}%`;
    rule.hidden = false;
  }
  const box = plot.querySelector(".values");
  box.hidden = false;
  box.textContent = [`at ${clockTime(seconds)}`, ...lines].join("\n");
  const x = cursor.share * plot.clientWidth;
  const left = cursor.share < 0.5 ? x + 12 : x - 12 - box.offsetWidth;
  box.style.left = `${clamp(left, 0, plot.clientWidth - box.offsetWidth)}px`;
}

function plotOf(event) {
  return event.target.closest?.("[data-readings]");
}

function followPointer(event) {
  const plot = plotOf(event);
  if (!plot) {
    if (!document.activeElement.matches("[data-readings]:focus-visible")) hideValues();
    return;
  }
  const area = plot.getBoundingClientRect();
  cursor.share = (event.clientX - area.left) / area.width;
  cursor.row = Math.floor(readingsOf(plot).rows.length * (event.clientY - area.top) / area.height);
  showValues(plot);
}

document.addEventListener("pointermove", followPointer);
document.addEventListener("pointerdown", followPointer);
document.addEventListener("focusin", event => plotOf(event) ? showValues(plotOf(event)) : hideValues());
document.addEventListener("keydown", event => {
  const plot = plotOf(event);
  if (!plot || event.altKey || event.ctrlKey || event.metaKey) return;
  const stride = (event.shiftKey ? 10 : 1) / 128;  // A timeline has at most 128 intervals.
  const along = { ArrowLeft: -stride, ArrowRight: stride, Home: -1, End: 1 }[event.key];
  const across = readingsOf(plot).by_row && { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (event.key === "Escape") hideValues();
  if (!along && !across) return;
  event.preventDefault();
  cursor.share += along || 0;
  cursor.row += across || 0;
  showValues(plot);
});
