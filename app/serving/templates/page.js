// The page never leaves itself, so no failure can take the text away. Back and Forward go through its translations.
const LOW_CONFIDENCE = 0.5;
const find = (selector) => document.querySelector(selector);
const [form, menu, box, button] = ["form", "select", "textarea", "button"].map(find);
const limit = Number(form.dataset.limit);
const number = (value) => value.toLocaleString("en");
const characters = () => [...box.value].length;
const element = (name, textContent) => Object.assign(document.createElement(name), { textContent });
let result = null; // The lines that are shown as the translation, and their language.

function showForm() {
  const option = menu.selectedOptions[0];
  find("h1").textContent = option.text;
  document.title = `${option.text} · Lockstep`;
  box.lang = option.dataset.source;
  find("#count").textContent = `${number(characters())} of ${number(limit)} characters`;
  find("#count").classList.toggle("over", characters() > limit);
}

function showError(message) {
  Object.assign(find("[role=alert]"), { textContent: message, hidden: !message });
}

function doubts({ confidence, repairs }) {
  const found = repairs.map(({ kind, text }) => (kind === "untranslated" ? "not translated" : `${kind}: ${text}`));
  return confidence !== null && confidence < LOW_CONFIDENCE ? [`low confidence (${confidence.toFixed(2)})`, ...found] : found;
}

function showResult() {
  find("section").hidden = !result;
  find("output").replaceChildren();
  find("ul").replaceChildren();
  find("output").lang = result?.language ?? "";
  result?.lines.forEach((line, index) => {
    const found = doubts(line);
    find("output").append(index ? "\n" : "", found.length ? element("mark", line.text) : line.text);
    if (found.length) find("ul").append(element("li", `Line ${index + 1}: ${found.join("; ")}`));
  });
}

async function translate(q, { source, target }) {
  const body = JSON.stringify({ q, source, target, api_key: find("#api_key")?.value });
  let response, answer;
  try {
    response = await fetch("translate", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    answer = await response.json();
  } catch {
    throw new Error("The server does not answer. Check that it is running, and press Translate again.");
  }
  if (response.status === 403) throw new Error("The API key is wrong. Correct it, and press Translate again.");
  if (response.status === 429) throw new Error("The server is busy. Wait a moment, and press Translate again.");
  if (!response.ok) throw new Error(`${answer.error}. Press Translate to try again.`);
  return answer.translatedText.map((text, index) => ({
    text, confidence: answer.confidence?.[index] ?? null, repairs: answer.repairs?.[index] ?? [],
  }));
}

const state = () => ({ text: box.value, direction: menu.value, result });

function restore(stored) {
  if (stored) {
    ({ text: box.value, result } = stored);
    menu.selectedIndex = Math.max(0, [...menu.options].findIndex((option) => option.text === stored.direction));
  }
  showError("");
  showForm();
  showResult();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (characters() > limit) {
    return showError(`The text has ${number(characters())} characters, and the limit is ${number(limit)}. Translate it in parts.`);
  }
  const languages = menu.selectedOptions[0].dataset, waiting = box.value.split("\n"), lines = [];
  button.disabled = true;
  showError("");
  try {
    while (waiting.length) lines.push(...(await translate(waiting.splice(0, form.dataset.mostTexts), languages)));
    const isFirst = !history.state?.result;
    result = { lines, language: languages.target };
    history[isFirst ? "replaceState" : "pushState"](state(), "");
  } catch (error) {
    result = null;
    showError(error.message);
  }
  button.disabled = false;
  showResult();
});
form.addEventListener("input", showForm);
// Text that has no translation yet is kept too, for a reload or a return from another page.
addEventListener("beforeunload", () => history.replaceState(state(), ""));
addEventListener("popstate", (event) => restore(event.state));
restore(history.state);
