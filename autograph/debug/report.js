"use strict";
const statusBar = document.getElementById("status");
let held = null;

/** The class of the user's line that an element stands for. */
function lineOf(element) {
  const linked = element.closest("[class*='line-']");
  return linked && [...linked.classList].find((name) => name.startsWith("line-"));
}

/** Scrolls a pane to its first lit element, unless all are in view already. */
function reveal(pane) {
  const view = pane.getBoundingClientRect();
  const boxes = [...pane.querySelectorAll(".lit:not(.cluster)")].map((element) =>
    element.getBoundingClientRect());
  const sideways = pane.classList.contains("drawing");
  const isInView = (box) => box.top >= view.top && box.bottom <= view.bottom &&
    (!sideways || (box.left >= view.left && box.right <= view.right));
  if (!boxes.every(isInView)) {
    const [box] = boxes;
    const across = sideways ? (box.left + box.right - view.left - view.right) / 2 : 0;
    pane.scrollBy(across, box.top - view.top - view.height / 3);
  }
}

function light(line, origin) {
  document.querySelectorAll(".lit").forEach((element) => element.classList.remove("lit"));
  document.querySelectorAll(`.${line}`).forEach((element) => element.classList.add("lit"));
  const row = document.querySelector(`#source .${line}`);
  const remarks = row?.querySelector("aside")?.textContent ?? "";
  statusBar.textContent = row ? `Line ${row.querySelector("b").textContent}: ${remarks}` : "";
  for (const pane of document.querySelectorAll(".pane")) {
    if (!pane.contains(origin)) reveal(pane);
  }
}

for (const type of ["mouseover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const line = lineOf(target);
    if (line && !held) light(line, target);
  });
}

for (const pane of document.querySelectorAll(".pane")) {
  pane.addEventListener("click", ({ target }) => {
    const line = lineOf(target);
    held = line === held ? null : line;
    if (line) light(line, target);
  });
}

for (const radio of document.getElementsByName("graph")) {
  radio.addEventListener("change", () => {
    for (const pane of document.querySelectorAll(".drawing")) {
      pane.hidden = pane.id !== radio.value;
      reveal(pane);
    }
  });
}

for (const pane of document.querySelectorAll(".drawing")) {
  // A long graph drifts sideways, so its top may be far from its middle.
  const first = pane.querySelector(".node")?.getBoundingClientRect();
  const frame = pane.getBoundingClientRect();
  if (first) pane.scrollLeft += first.left + first.width / 2 - frame.left - frame.width / 2;
}

document.getElementById("fit").addEventListener("change", ({ target }) => {
  document.body.classList.toggle("fit", target.checked);
});
