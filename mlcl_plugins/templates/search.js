// Queries and documents enter the page only as text nodes, never as markup.

const PAGE = 10;
const SHOWN_TRANSLATIONS = 4;
const MAX_HITS = Number(document.body.dataset.maxHits);

const form = document.querySelector("form");
const [status, translation, words, hits, more] = ["status", "translation", "words", "hits", "more"]
  .map((id) => document.getElementById(id));
const marked = new Set();
let running = new AbortController();

function copyOf(template) {
  return document.getElementById(template).content.firstElementChild.cloneNode(true);
}

function say(message, failed = false) {
  status.textContent = message;
  status.classList.toggle("failed", failed);
}

async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("the service does not answer.");
  });
  if (response.ok) return response;
  const fault = await response.json().catch(() => ({}));
  throw new Error(fault.detail ?? `status ${response.status}.`);
}

// The service counts characters, where a JavaScript string counts UTF-16 units.
function fillMarked(element, text, matches) {
  const letters = Array.from(text);
  let done = 0;
  for (const [begin, end] of matches) {
    const mark = document.createElement("mark");
    mark.textContent = letters.slice(begin, end).join("");
    element.append(letters.slice(done, begin).join(""), mark);
    done = end;
  }
  element.append(letters.slice(done).join(""));
}

function wordRow(source) {
  const row = copyOf("word");
  row.querySelector("dt").textContent = source;
  words.append(row);
  return row.querySelector("dd");
}

function showTranslation({ terms, untranslated }) {
  words.replaceChildren();
  const heaviest = Math.max(...terms.map((term) => term.weight));
  const sources = new Set(terms.map((term) => term.source));
  for (const source of sources) {
    const own = terms.filter((term) => term.source === source);
    const list = wordRow(source || "Translation");
    for (const { word, weight } of source ? own.slice(0, SHOWN_TRANSLATIONS) : own) {
      const chip = copyOf("term");
      chip.querySelector("bdi").textContent = word;
      chip.querySelector(".weight").textContent = weight < 0.005 ? "<0.01" : weight.toFixed(2);
      chip.style.setProperty("--share", `${(100 * weight) / heaviest}%`);
      list.append(chip);
    }
  }
  for (const source of untranslated.filter((word) => !sources.has(word))) {
    Object.assign(wordRow(source), { className: "lost", textContent: "no translation" });
  }
  translation.hidden = !words.children.length;
}

function offerMark(button, mark) {
  const key = JSON.stringify([mark.query, mark.document]);
  const show = () => {
    button.textContent = marked.has(key) ? "✓ Marked" : "Good hit";
    button.setAttribute("aria-disabled", marked.has(key));
  };
  let sending = false;
  show();
  button.addEventListener("click", async () => {
    if (sending || marked.has(key)) return;
    sending = true;
    try {
      const headers = { "Content-Type": "application/json" };
      await call("feedback", { method: "POST", headers, body: JSON.stringify(mark) });
      marked.add(key);
      say(`Hit ${mark.position} is marked as good.`);
      show();
    } catch (error) {
      say(`The mark was not saved: ${error.message}`, true);
      button.textContent = "Not saved. Try again";
    }
    sending = false;
  });
}

function hitItem(hit, position, query) {
  const item = copyOf("hit");
  fillMarked(item.querySelector("h3"), hit.title, hit.title_matches);
  fillMarked(item.querySelector(".snippet"), hit.snippet, hit.snippet_matches);
  item.querySelector(".id").textContent = hit.id;
  item.querySelector(".score").textContent = hit.score.toFixed(2);
  for (const { source, word, score } of hit.explanation.filter((each) => each.score >= 0.005)) {
    const row = item.querySelector("tbody").insertRow();
    row.insertCell().textContent = `+${score.toFixed(2)}`;
    row.insertCell().textContent = source ? `${source} → ${word}` : word;
  }
  const button = item.querySelector(".good");
  if (button) offerMark(button, { query, document: hit.id, position });
  return item;
}

function showAnswer(answer, depth) {
  showTranslation(answer);
  hits.replaceChildren(...answer.hits.map((hit, place) => hitItem(hit, place + 1, answer.query)));
  more.hidden = answer.hits.length < depth || depth >= MAX_HITS;
}

// The address holds the query, so that links and the back button work.
async function search(depth = PAGE) {
  running.abort();
  const { signal } = (running = new AbortController());
  const address = new URLSearchParams(location.search);
  const request = new URLSearchParams({ k: depth, explain: true });
  for (const input of form.querySelectorAll("input")) {
    input.value = address.get(input.name) ?? "";
    request.set(input.name, input.value);
  }
  const query = request.get("q");
  const nothing = { hits: [], terms: [], untranslated: [] };
  document.title = query ? `${query} – Search` : "Search";
  say(query ? "Searching…" : "");
  if (!query) return showAnswer(nothing, depth);
  try {
    const answer = await (await call(`search?${request}`, { signal })).json();
    showAnswer(answer, depth);
    const count = answer.hits.length;
    const counted = count === depth ? `The best ${count} hits` : `${count} hit${count > 1 ? "s" : ""}`;
    say(count ? counted : "No document matches.");
  } catch (error) {
    if (signal.aborted) return;
    showAnswer(nothing, depth);
    say(`The search failed: ${error.message}`, true);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  history.pushState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  search();
});
more.addEventListener("click", async () => {
  const shown = hits.children.length;
  await search(Math.min(shown + PAGE, MAX_HITS));
  (hits.children[shown] ?? hits.lastElementChild)?.focus();
});
addEventListener("popstate", () => search());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  form.elements.q.focus();
  form.elements.q.select();
});
search();
