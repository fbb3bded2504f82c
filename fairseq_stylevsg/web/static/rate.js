// Rating. The server chooses the next story; the browser remembers only the name and the story before.

import { $, busy, post } from "./common.js";

const view = $("#rate-view");
const form = $("#scores");
const STORED = "stylevsg-rater";
let rater = sessionStorage.getItem(STORED);
let shown = null;
let previous = null;

function show(page, scores = {}) {
  const isNew = page.item?.key !== shown?.item?.key;
  const { item, done, total } = (shown = page);
  $("#who").hidden = true;
  $("#rating").hidden = false;
  $("#back").hidden = !previous;
  $("#progress").textContent = item ? `${rater}: story ${done + 1} of ${total}` : `${rater}: ${done} of ${total} rated`;
  $("#finished").textContent = total
    ? "You have rated every story. Thank you."
    : "There is nothing to rate yet. Tell a story, change a sentence and save it: both versions then come up here.";
  $("#finished").hidden = Boolean(item);
  form.hidden = !item;
  if (isNew) form.reset();
  if (!item) return;
  const image = (src, n) => Object.assign(new Image(), { src, alt: `Photo ${n + 1}` });
  $("#strip").replaceChildren(...item.photos.map(image));
  $("#asked").textContent = item.style ? `Style asked for: ${item.style}` : "";
  $("#story").textContent = item.text || "(This story is empty.)";
  for (const [aspect, score] of Object.entries(scores)) form.elements[aspect].value = score;
  scrollTo(0, 0);
}

const advance = async () => show(await post("next", { rater }));

function resume() {
  if (rater && !view.hidden) busy(view, "Loading…", advance);
}

$("#who").onsubmit = (event) => {
  event.preventDefault();
  rater = event.target.elements.rater.value.trim();
  busy(view, "Loading…", async () => {
    await advance();
    sessionStorage.setItem(STORED, rater);
  });
};

form.onsubmit = (event) => {
  event.preventDefault();
  const scores = Object.fromEntries([...new FormData(form)].map(([aspect, score]) => [aspect, Number(score)]));
  busy(view, "Saving…", async () => {
    await post("rate", { rater, key: shown.item.key, scores });
    previous = [shown, scores];
    await advance();
  });
};

$("#back").onclick = () => {
  const [page, scores] = previous;
  previous = null;
  show(page, scores);
};

$("#leave").onclick = () => {
  rater = shown = previous = null;
  sessionStorage.removeItem(STORED);
  $("#who").reset();
  $("#who").hidden = false;
  $("#rating").hidden = true;
};

addEventListener("hashchange", resume);
resume();
