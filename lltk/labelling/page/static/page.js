// The labelling page. A table's text only ever reaches the page through textContent.
"use strict";

const KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";
const UNSURE = "?";
const POLL_MILLISECONDS = 700;
const ENDINGS = {
  finished: "No more labels are needed. The terminal has the result, and you can close this page.",
  stopped: "Your answers are saved. Run the same command again to go on.",
};

const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");

let card = null; // the row on show
let options = []; // those of a choice
let titles = []; // of all the questions, so that each keeps its key
let marks = new Map(); // the card's questions that are marked yes or unsure
let buttons = []; // each with its key and its action
let nextIsUnsure = false;
let ended = false;
let sending = false;
let sent = 0; // a poll that began before the latest change is out of date

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  made.dir = "auto";
  return made;
}

function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

async function call(path, body) {
  const headers = { "X-Token": token, "Content-Type": "application/json" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request);
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

// The next row appears only once the server has saved this one.
async function send(path, body = {}) {
  if (sending || ended) return;
  sending = true;
  sent += 1;
  try {
    const view = await call(path, body);
    say("error", "");
    card = null;
    show(view);
  } catch (error) {
    say("error", `Not saved. ${error instanceof TypeError ? "Is lltk still running?" : error.message}`);
  } finally {
    sending = false;
  }
}

async function poll() {
  const began = sent;
  try {
    const view = await call("/view");
    if (!sending && began === sent) show(view);
  } catch {
    if (!ended) say("error", "lltk does not answer. Every row that you saved is kept.");
  }
  if (!ended) setTimeout(poll, POLL_MILLISECONDS);
}

function show(view) {
  showProgress(view);
  ended = view.status in ENDINGS;
  ({ options, titles } = view);
  if (ended) card = null;
  else if (!card && view.card) showCard(view.card);
  byId("message").textContent = ENDINGS[view.status] ?? (card ? "" : "Choosing the next rows…");
  byId("work").hidden = !card;
  byId("actions").hidden = ended;
  byId("undo").disabled = !view.undo;
  if (card && !byId("search").hidden && document.activeElement === document.body) {
    byId("search").focus();
  }
}

function showProgress(view) {
  const parts = [`${number(view.read)} of ${number(view.rows)} rows read.`];
  const bar = byId("bar");
  if (view.status === "finished") {
    bar.value = 1;
    parts.push(view.certified === view.questions ? "The claim is proved." : "Not all is proved.");
  } else if (view.forecast === null) {
    bar.value = 0;
    parts.push("It is too early to tell how many it will take.");
  } else {
    const left = Math.max(Number(view.forecast.toPrecision(2)), 10);
    bar.value = view.read / (view.read + left);
    parts.push(`Roughly ${number(left)} to go, which is an estimate.`);
    parts.push(view.certified ? `${view.certified} of ${view.questions} certified.` : "Nothing is proved yet.");
  }
  byId("goal").textContent = view.goal;
  byId("progress").textContent = parts.join(" ");
  say("warnings", view.warnings.join(" "));
}

function showCard(next) {
  card = next;
  nextIsUnsure = false;
  const cells = card.cells.flatMap(([title, text]) => [element("h2", title), element("p", text)]);
  byId("cells").replaceChildren(...cells, element("h2", `Row ${card.row}`));
  byId("cells").dataset.row = card.row;
  byId("cells").scrollTop = 0;
  byId("search").value = "";
  byId("search").hidden = options.length <= KEYS.length;
  const many = !options.length && titles.length > 1;
  marks = new Map(Object.entries(card.answers).filter(([, answer]) => answer !== "no"));
  byId("save").hidden = !many;
  byId("help").textContent = many
    ? "Mark each yes. The rest are saved as no. If you cannot tell, press ? and then its key."
    : "";
  const toggles = card.questions.map((q) => [KEYS[titles.indexOf(q)], q, () => toggle(q)]);
  if (many) showButtons(toggles);
  else if (options.length) showOptions();
  else showOneQuestion();
}

function showOneQuestion() {
  const choices = [["y", "yes"], ["n", "no"]].map(([key, word]) => [key, word, () => choose(word)]);
  byId("cells").append(element("p", card.questions[0]));
  byId("cells").lastChild.className = "question";
  showButtons([...choices, [UNSURE, "cannot tell", () => choose(UNSURE)]]);
}

function showOptions() {
  const keyed = byId("search").hidden;
  const typed = byId("search").value.trim().toLowerCase();
  const found = options.filter((option) => option.toLowerCase().includes(typed));
  found.sort((a, b) => (b.toLowerCase() === typed) - (a.toLowerCase() === typed));
  const choices = found.map((option, i) => [keyed ? KEYS[i] : undefined, option, () => choose(option)]);
  showButtons([...choices, [UNSURE, "cannot tell", () => choose(UNSURE)]]);
  if (typed && found.length) buttons[0].button.className = "first";
}

function showButtons(choices) {
  buttons = choices.map(([key, label, act]) => {
    const button = document.createElement("button");
    button.append(...(key ? [element("kbd", key)] : []), element("span", label));
    button.onmousedown = (event) => event.preventDefault(); // Enter must still save the row
    button.onclick = act;
    return { key, label, act, button };
  });
  byId("answers").replaceChildren(...buttons.map(({ button }) => button));
  if (!byId("save").hidden) showMarks();
}

function showMarks() {
  for (const { label, button } of buttons) {
    button.setAttribute("aria-pressed", marks.has(label));
    if (marks.has(label)) button.dataset.answer = marks.get(label);
    else delete button.dataset.answer;
  }
}

function toggle(title) {
  if (marks.has(title) && !nextIsUnsure) marks.delete(title);
  else marks.set(title, nextIsUnsure ? UNSURE : "yes");
  nextIsUnsure = false;
  showMarks();
}

function choose(answer) {
  send("/answer", { request: card.request, answers: { [card.questions[0]]: answer } });
}

function save() {
  const answers = card.questions.map((title) => [title, marks.get(title) ?? "no"]);
  send("/answer", { request: card.request, answers: Object.fromEntries(answers) });
}

function actionOf(event) {
  const [search, many] = [byId("search"), !byId("save").hidden];
  if (event.key === "Backspace") return search.value ? null : () => send("/undo");
  if (!card || sending) return null;
  if (event.key === "Enter") {
    if (event.target instanceof HTMLButtonElement) return null;
    if (many) return save;
    return buttons[0].button.className === "first" ? buttons[0].act : null;
  }
  if (event.key === UNSURE && many) return () => (nextIsUnsure = true);
  return buttons.find(({ key }) => key === event.key.toLowerCase())?.act;
}

document.addEventListener("keydown", (event) => {
  const act = event.ctrlKey || event.metaKey || event.altKey ? null : actionOf(event);
  if (!act) return;
  event.preventDefault();
  if (!event.repeat) act(); // a key that is held down must not answer rows unread
});
for (const button of byId("actions").querySelectorAll("button")) {
  button.onmousedown = (event) => event.preventDefault();
}
byId("search").oninput = showOptions;
byId("save").onclick = () => card && save();
byId("undo").onclick = () => send("/undo");
byId("stop").onclick = () => send("/stop");
poll();
