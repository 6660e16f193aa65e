// Queries and documents enter the page only as text nodes, never as markup.
// The address holds the query, its language, its filters and the open document, so that links and
// the back button work.
// The history's state holds the place in the list: how many hits, and how far down.

const PAGE = 10;
const SHOWN_TRANSLATIONS = 4;
const PATIENCE_SECONDS = 20;
const MAX_HITS = Number(document.body.dataset.maxHits);
const MAX_CHARACTERS = Number(document.body.dataset.maxCharacters);
const TAKES_FEEDBACK = Boolean(document.getElementById("hit").content.querySelector(".good"));
const NO_ANSWER = { hits: [], terms: [], corrections: [], untranslated: [], absent: [] };

const form = document.querySelector("form");
const [status, answerView, translation, missed, words, hits, end, more, reader, back] =
  ["status", "answer", "translation", "missed", "words", "hits", "end", "more", "reader", "back"]
    .map((id) => document.getElementById(id));
const language = document.querySelector("#language select");
const visitor = TAKES_FEEDBACK ? visitorSecret() : "";
let marked = new Set(); // the ids that this visitor has marked for the query
let running = new AbortController();
let listed = 0; // the number of hits that the service has sent

// Only who knows this can see or withdraw the marks that were made with it.
function visitorSecret() {
  const fresh = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  try {
    return (localStorage.mlclVisitor ??= fresh);
  } catch {
    return fresh; // the browser keeps nothing for this site
  }
}

function copyOf(template) {
  return document.getElementById(template).content.firstElementChild.cloneNode(true);
}

function report(message, failed = false, place = status) {
  place.textContent = message;
  place.classList.toggle("failed", failed);
}

// Gives the JSON that the service answers with, if any.
async function call(path, { signal, ...options } = {}) {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * PATIENCE_SECONDS);
  signal?.addEventListener("abort", () => patience.abort());
  const headers = { "Content-Type": "application/json", "Mlcl-Visitor": visitor };
  let response, text;
  try {
    response = await fetch(path, { ...options, headers, signal: patience.signal });
    text = await response.text();
  } catch {
    const late = patience.signal.aborted ? ` within ${PATIENCE_SECONDS} seconds` : "";
    throw new Error(`the service did not answer${late}.`);
  } finally {
    clearTimeout(timer);
  }
  const content = response.headers.get("Content-Type")?.includes("json") && text && JSON.parse(text);
  if (!response.ok) throw new Error(content?.detail ?? `status ${response.status}.`);
  return content;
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

// The first choice leaves the language to the service, and names the one that it found.
function showLanguage({ lang }) {
  const [automatic, ...named] = language.options;
  const isChosen = Boolean(new URLSearchParams(location.search).get("lang"));
  const name = named.find((option) => option.value === lang)?.text ?? lang;
  automatic.text = isChosen ? "Detect" : `${name} (detected)`;
  language.value = isChosen ? lang : "";
  language.parentElement.hidden = named.length < 2;
  form.elements.q.lang = lang;
}

function showFilters(filters) {
  const line = document.getElementById("filtered");
  line.hidden = !filters.length;
  line.querySelector("bdi").textContent = filters.map((each) => each.replace(":", ": ")).join(", ");
  line.querySelector("a").href = addressWith({ filter: "" });
}

function showTranslation({ lang, terms, corrections, untranslated, absent }) {
  const changes = corrections.map(({ typed, word }) => `${word} instead of ${typed}`).join(", ");
  document.getElementById("corrected").textContent =
    changes && `Searched for ${changes}. Put a word in "quotes" to search for it as it is.`;
  words.replaceChildren();
  const lists = new Map();
  const listOf = (source) => {
    if (!lists.has(source)) {
      const row = words.appendChild(copyOf("word"));
      row.querySelector("dt").textContent = source || "Translation";
      row.querySelector("dt").lang = source ? lang : "en";
      lists.set(source, row.querySelector("dd"));
    }
    return lists.get(source);
  };
  const explain = (source, reason) => listOf(source).append(
    Object.assign(document.createElement("span"), { className: "lost", textContent: reason }));

  const heaviest = Math.max(...terms.map((term) => term.weight));
  for (const { source, word, weight } of terms) {
    if (source && listOf(source).children.length >= SHOWN_TRANSLATIONS) continue;
    const chip = listOf(source).appendChild(copyOf("term"));
    chip.querySelector("bdi").textContent = word;
    chip.querySelector(".weight").textContent = weight < 0.005 ? "<0.01" : weight.toFixed(2);
    chip.style.setProperty("--share", `${(100 * weight) / heaviest}%`);
  }
  const found = lists.size;
  for (const { source, word } of absent) explain(source, `${word}: no document has this word`);
  for (const source of untranslated) {
    if (!lists.has(source)) explain(source, "no translation");
  }
  const lost = lists.size - found;
  missed.textContent = lost ? `(${lost} word${lost > 1 ? "s" : ""} not found)` : "";
  translation.hidden = !lists.size;
}

function offerMark(button, mark) {
  const show = () => {
    const isMarked = marked.has(mark.document);
    button.textContent = isMarked ? "✓ Marked" : "Good hit";
    button.title = isMarked ? "Withdraw this mark" : "";
    button.setAttribute("aria-pressed", isMarked);
  };
  let sending = false;
  show();
  button.addEventListener("click", async () => {
    if (sending) return;
    sending = true;
    const own = marked; // another query may be shown by the time that the service answers
    const withdraws = own.has(mark.document);
    try {
      if (withdraws) {
        const which = new URLSearchParams({ query: mark.query, document: mark.document });
        await call(`feedback?${which}`, { method: "DELETE" });
        own.delete(mark.document);
      } else {
        await call("feedback", { method: "POST", body: JSON.stringify(mark) });
        own.add(mark.document);
      }
      report(`Hit ${mark.position} is ${withdraws ? "no longer marked" : "marked as good"}.`);
      show();
    } catch (error) {
      report(`The mark was not ${withdraws ? "withdrawn" : "saved"}: ${error.message}`, true);
      button.textContent = `Not ${withdraws ? "withdrawn" : "saved"}. Try again`;
    }
    sending = false;
  });
}

function addressWith(changes) {
  const address = new URLSearchParams(location.search);
  address.delete("document");
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.set(name, value);
    else address.delete(name);
  }
  return `?${address}`;
}

function hitItem(hit, position, { query, lang }) {
  const item = copyOf("hit");
  const link = item.querySelector("a");
  fillMarked(link, hit.title || hit.id, hit.title_matches);
  const url = Object.entries(hit.fields).find(([name]) => name.toLowerCase() === "url")?.[1];
  const isOnTheWeb = typeof url === "string" && /^https?:\/\//i.test(url);
  link.href = isOnTheWeb ? url : addressWith({ document: hit.id });
  if (!isOnTheWeb) link.addEventListener("click", followLink);
  fillMarked(item.querySelector(".snippet"), hit.snippet, hit.snippet_matches);
  item.dataset.id = item.querySelector(".id").textContent = hit.id;
  item.querySelector(".score").textContent = hit.score.toFixed(2);
  for (const { source, word, score } of hit.explanation.filter((each) => each.score >= 0.005)) {
    const row = item.querySelector("tbody").insertRow();
    row.insertCell().textContent = `+${score.toFixed(2)}`;
    row.insertCell().textContent = source ? `${source} → ${word}` : word;
  }
  if (TAKES_FEEDBACK) offerMark(item.querySelector(".good"), { query, lang, document: hit.id, position });
  return item;
}

function addHits(answer, wanted) {
  const shown = new Set(Array.from(hits.children, (item) => item.dataset.id));
  for (const hit of answer.hits) {
    listed += 1; // after the documents have changed, a later page may repeat a hit
    if (!shown.has(hit.id)) hits.append(hitItem(hit, listed, answer));
  }
  const count = hits.children.length;
  const mayHaveMore = answer.hits.length === wanted;
  const isAtLimit = mayHaveMore && listed >= MAX_HITS;
  const limit = `This page shows no more than ${MAX_HITS}. Add a word to narrow the search.`;
  const counted = mayHaveMore ? `The best ${count} hits` : `${count} hit${count > 1 ? "s" : ""}`;
  more.hidden = !mayHaveMore || isAtLimit;
  report(isAtLimit ? `${counted}. ${limit}` : count ? counted : "No document matches.");
  report(isAtLimit ? status.textContent : "", false, end);
}

function fetchHits(offset, k, signal) {
  const address = new URLSearchParams(location.search);
  const request = new URLSearchParams({ offset, k, explain: true });
  for (const { name } of form.querySelectorAll("input")) request.set(name, address.get(name) ?? "");
  if (address.get("lang")) request.set("lang", address.get("lang"));
  for (const filter of address.getAll("filter")) request.append("filter", filter);
  return call(`search?${request}`, { signal });
}

// The hits are worth showing even if the marks cannot be read.
async function fetchMarks(query, signal) {
  if (!TAKES_FEEDBACK) return [];
  const asked = call(`feedback?${new URLSearchParams({ query })}`, { signal });
  return (await asked.catch(() => null))?.documents ?? [];
}

// Why the form's text cannot be searched for, if it cannot.
function objection() {
  for (const { value } of form.querySelectorAll("input")) {
    const length = Array.from(value).length;
    if (!value.trim()) return "Type a word to search for.";
    if (length > MAX_CHARACTERS) {
      const [has, limit] = [length, MAX_CHARACTERS].map((number) => number.toLocaleString("en"));
      return `This text has ${has} characters, and the limit is ${limit}. Shorten it.`;
    }
  }
}

async function showHits(query, signal) {
  if (objection()) return report(query ? objection() : "", Boolean(query));
  const { shown = PAGE, scroll = 0, opened } = history.state ?? {};
  report("Searching…");
  const [answer, marks] = await Promise.all([fetchHits(0, shown, signal), fetchMarks(query, signal)]);
  if (signal.aborted) return;
  marked = new Set(marks);
  showLanguage(answer);
  showTranslation(answer);
  addHits(answer, shown);
  Array.from(hits.children).find((item) => item.dataset.id === opened)?.querySelector("a").focus();
  scrollTo(0, scroll);
}

async function showDocument(id, signal) {
  report("Opening…");
  const { title, text } = await call(`documents/${encodeURIComponent(id)}`, { signal });
  if (signal.aborted) return;
  report(title || text ? "" : "The service has no text for this document.");
  document.title = reader.querySelector("h2").textContent = title || id;
  reader.querySelector("p").textContent = text;
  reader.querySelector("h2").focus();
  scrollTo(0, 0);
}

// Show what the address names.
async function show() {
  running.abort();
  const { signal } = (running = new AbortController());
  const address = new URLSearchParams(location.search);
  const [query, id] = [address.get("q") ?? "", address.get("document")];
  for (const input of form.querySelectorAll("input")) input.value = address.get(input.name) ?? "";
  document.title = query ? `${query} – Search` : "Search";
  showFilters(id === null ? address.getAll("filter") : []);
  showTranslation(NO_ANSWER);
  for (const part of [hits, end, ...reader.querySelectorAll("h2, p")]) part.replaceChildren();
  listed = 0;
  more.hidden = true;
  if (id !== null || !query) language.parentElement.hidden = true;
  answerView.hidden = id !== null;
  reader.hidden = id === null;
  back.href = addressWith({});
  try {
    await (id === null ? showHits(query, signal) : showDocument(id, signal));
  } catch (error) {
    const failure = id === null ? "The search failed" : "The document did not open";
    if (!signal.aborted) report(`${failure}: ${error.message}`, true);
  }
}

async function showMore() {
  if (more.ariaBusy === "true") return;
  const { signal } = running;
  const before = hits.children.length;
  const wanted = Math.min(PAGE, MAX_HITS - listed);
  more.ariaBusy = "true";
  report("Searching…", false, end);
  try {
    const answer = await fetchHits(listed, wanted, signal);
    if (signal.aborted) return;
    addHits(answer, wanted);
    keepPlace({ shown: Math.ceil(listed / PAGE) * PAGE });
    (hits.children[before] ?? hits.lastElementChild).querySelector("a").focus();
  } catch (error) {
    if (signal.aborted) return;
    // Beside the button too, since the status is far above it.
    for (const place of [status, end]) report(`No more hits came: ${error.message}`, true, place);
  } finally {
    more.ariaBusy = "false";
  }
}

function keepPlace(changes = {}) {
  if (listed) history.replaceState({ ...history.state, scroll: scrollY, ...changes }, "");
}

function followLink(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return; // for a new tab
  event.preventDefault();
  keepPlace({ opened: event.currentTarget.closest("li").dataset.id });
  history.pushState({ fromHits: true }, "", event.currentTarget.href);
  show();
}

// A chosen language and the filters hold for later queries too.
function search(changes) {
  if (objection()) return report(objection(), true);
  const address = addressWith({ ...Object.fromEntries(new FormData(form)), ...changes });
  const isRepeat = address === `?${new URLSearchParams(location.search)}`;
  history[isRepeat ? "replaceState" : "pushState"](null, "", address);
  show();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search({});
});
language.addEventListener("change", () => search({ lang: language.value }));
more.addEventListener("click", showMore);
back.addEventListener("click", (event) => {
  if (!history.state?.fromHits) return;
  event.preventDefault();
  history.back();
});
let scrolling;
addEventListener("scroll", () => {
  clearTimeout(scrolling); // browsers limit how often the history may be written
  scrolling = setTimeout(keepPlace, 100);
});
addEventListener("popstate", show);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  form.elements.q.focus();
  form.elements.q.select();
});
history.scrollRestoration = "manual"; // the browser would try before the hits have come
translation.open = matchMedia("(min-width: 52rem)").matches; // a narrow screen has the hits first
show();
