// Zooms the dependency graph, and lights up what a Task waits for and holds up.
"use strict";

const ZOOM_STEP = 1.5;

function light(box, task) {
  const edges = [...box.querySelectorAll("[data-from]")];
  for (const it of box.querySelectorAll("[data-lit]")) delete it.dataset.lit;
  box.toggleAttribute("data-lit", Boolean(task));
  if (!task) return;
  const mark = (id, how) => (box.querySelector(`[data-task="${id}"]`).dataset.lit = how);
  for (const [how, near, far] of [["before", "to", "from"], ["after", "from", "to"]]) {
    const reached = new Set([task]);
    for (const id of reached) {
      for (const edge of edges.filter((it) => it.dataset[near] === id)) {
        reached.add(edge.dataset[far]);
        edge.dataset.lit = mark(edge.dataset[far], how);
      }
    }
  }
  mark(task, "this");
}

// A width of null fits the box.
function resize(box, width) {
  const svg = box.querySelector("svg");
  const middle = (box.scrollLeft + box.clientWidth / 2) / box.scrollWidth;
  const size = width ? { width: `${width}px`, maxWidth: "none", maxHeight: "none" } : {};
  Object.assign(svg.style, { width: "", maxWidth: "", maxHeight: "" }, size);
  box.scrollLeft = middle * box.scrollWidth - box.clientWidth / 2;
}

function zoom(box, power) {
  const svg = box.querySelector("svg");
  const whole = svg.viewBox.baseVal.width;
  const shown = whole * svg.getScreenCTM().a;
  resize(box, power ? Math.min(Math.max(shown * ZOOM_STEP ** power, 200), 2 * whole) : null);
}

addEventListener("DOMContentLoaded", () => {
  const box = document.querySelector(".graph");
  if (!box) return;
  const taskAt = (event) => event.target.closest("[data-task]")?.dataset.task;
  for (const name of ["pointerover", "focusin"]) box.addEventListener(name, (it) => light(box, taskAt(it)));
  for (const name of ["pointerleave", "focusout"]) box.addEventListener(name, () => light(box, null));
  for (const button of document.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => zoom(box, Number(button.dataset.zoom)));
  }
  // So that Back returns to the same place.
  box.addEventListener("click", () => {
    const width = parseFloat(box.querySelector("svg").style.width) || null;
    history.replaceState({ graph: [width, box.scrollLeft, box.scrollTop] }, "");
  });
  if (history.state?.graph) {
    const [width, left, top] = history.state.graph;
    resize(box, width);
    box.scrollTo(left, top);
  }
});
