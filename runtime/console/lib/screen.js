// The page is a function of the state: whoever changes the state asks for it to be drawn again.

/** @typedef {{ title: string, render: () => import("./dom.js").Child }} Page */

let draw = () => {};
let isDue = false;

/** @param {() => void} drawing */
export function drawWith(drawing) {
  draw = drawing;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
