// The server renders everything. This sends marks, swaps in what comes back, and follows the keys.
const one = (selector, within = document) => within.querySelector(selector);
let acting = false;
let actions = 0;
let lost = false;

function complain(text) {
  one("#error").textContent = text;
  one("#error").hidden = !text;
}

async function fetched(url, options) {
  const response = await fetch(new URL(url, location.origin + location.pathname), options).catch(() => {
    throw new Error("the server does not answer");
  });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function select(card, scroll = false) {
  if (!card?.matches(".card")) return;
  one(".selected")?.classList.remove("selected");
  card.classList.add("selected");
  if (scroll) card.scrollIntoView({ block: "nearest" });
}

// One action at a time, so that a quick second key cannot mark an item that nobody has seen.
async function act(action, body) {
  if (acting) return;
  acting = true;
  document.body.classList.add("acting");
  const place = [...document.querySelectorAll(".card")].indexOf(one(".selected"));
  let outcome = action ? "That was not saved" : "The page could not be renewed";
  try {
    const headers = { "Content-Type": "application/json" };
    if (action) await fetched(action, { method: "POST", headers, body: JSON.stringify(body) });
    outcome = "The page could not be renewed";
    one("main").replaceWith(one("main", await fetched(location.search)));
    const cards = document.querySelectorAll(".card");
    select(cards[action === "mark" ? Math.min(place, cards.length - 1) : 0], true);
    complain("");
  } catch (error) {
    lost = false;
    complain(`${outcome}: ${error.message}.`);
  }
  document.body.classList.remove("acting");
  acting = false;
  actions += 1;
}

// Items never change by themselves, since somebody may be about to mark one.
async function follow() {
  const before = actions;
  try {
    const status = one("#status", await fetched(`status?view=${one("main").dataset.view}`));
    if (lost) complain("");
    lost = false;
    if (before === actions) {
      const stale = status.dataset.revision !== one("main").dataset.revision;
      one("#newer", status).hidden = acting || !stale || !one(".card");
      if (!status.isEqualNode(one("#status"))) one("#status").replaceWith(status);
      if (!one(".card") && stale) await act();
    }
  } catch (error) {
    lost = one("#error").hidden || lost;
    if (lost) complain(`The page is out of date: ${error.message}.`);
  }
  setTimeout(follow, one("#status").dataset.busy === "1" ? 300 : 1500);
}

document.addEventListener("click", ({ target }) => {
  select(target.closest(".card"));
  if (target.closest("#newer")) act();
  const { action, label, position } = target.closest("[data-action]")?.dataset ?? {};
  if (action) act(action, { key: target.closest("[data-key]").dataset.key, label, position });
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  act("mark", { key: event.target.closest(".card").dataset.key, label: one("input", event.target).value });
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const key = event.key.toLowerCase();
  const card = one(".selected");
  const step = { arrowdown: "next", j: "next", arrowup: "previous", k: "previous" }[key];
  const shortcut = `[data-shortcut="${CSS.escape(key)}"]:not([hidden])`;
  const control = one(`#status ${shortcut}, .selected ${shortcut}`);
  if (step && card) select(card[`${step}ElementSibling`], true);
  else if (control && !event.repeat) control.matches("input") ? control.focus() : control.click();
  else return;
  event.preventDefault();
});

// The first view depends on whether there is a model, which labelling changes.
if (!location.search) history.replaceState(null, "", `?view=${one("main").dataset.view}`);
select(one(".card"));
follow();
