// What both views share. Text reaches the page through textContent and value only, so it never becomes markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function notify(text, kind = "error") {
  const notice = Object.assign(document.createElement("p"), { textContent: text, className: kind });
  notice.onclick = () => notice.remove();
  $("#notices").append(notice);
  if (kind === "done") setTimeout(() => notice.remove(), 4000);
  return notice;
}

export async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("no answer; check that stylevsg serve is still running, and try again");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// Locks a view while `work` runs, so that no answer arrives for a page that has changed meanwhile.
export async function busy(view, text, work) {
  if (view.disabled) return;
  $("#notices").replaceChildren();
  const [notice, focused] = [notify(text, "busy"), document.activeElement.id];
  view.disabled = true;
  try {
    await work();
  } catch ({ message }) {
    notify(`${message.charAt(0).toUpperCase()}${message.slice(1)}.`);
  } finally {
    view.disabled = false;
    notice.remove();
    refocus(focused);
  }
}

export const refocus = (id) => id && document.getElementById(id)?.focus({ preventScroll: true });

function showView() {
  const shown = location.hash === "#rate" || !$("#tell-view") ? "rate" : "tell";
  for (const view of document.querySelectorAll("main > fieldset")) view.hidden = view.id !== `${shown}-view`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${shown}` ? "page" : null;
  $("#notices").replaceChildren();
}

addEventListener("hashchange", showView);
showView();
