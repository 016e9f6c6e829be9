// The diagrams of a longer text would make the browser unresponsive.
const MAX_TEXT_LENGTH = 20000;
// A diagram that is wider than the page shrinks to this scale, and then scrolls.
const MIN_DIAGRAM_SCALE = 0.7;

const form = document.querySelector("form");
const results = document.querySelector("main");
const statusLine = document.querySelector("[role=status]");
let controller = new AbortController();

function setStatus(message, isError = false) {
  statusLine.textContent = message;
  statusLine.classList.toggle("error", isError);
}

async function fetchParses(text, signal) {
  if (text.length > MAX_TEXT_LENGTH) {
    throw new Error(`This page shows up to ${MAX_TEXT_LENGTH} characters; got ${text.length}.`);
  }
  const query = new URLSearchParams({ format: "html" });
  for (const checkbox of form.querySelectorAll("input:checked")) query.set(checkbox.name, "true");
  const response = await fetch(`parse?${query}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ text }),
    signal,
  });
  if (response.ok) return response.text();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `HTTP status ${response.status}`);
}

async function showParses(event) {
  event.preventDefault();
  controller.abort();
  controller = new AbortController();
  setStatus("Parsing…");
  try {
    // The server escapes every string from the text.
    results.innerHTML = await fetchParses(form.elements.text.value, controller.signal);
  } catch (error) {
    if (error.name === "AbortError") return;
    results.replaceChildren();
    setStatus(error.message, true);
    return;
  }
  for (const diagram of results.querySelectorAll("svg")) {
    diagram.style.minWidth = `${MIN_DIAGRAM_SCALE * diagram.getAttribute("width")}px`;
  }
  const sentenceCount = results.childElementCount;
  setStatus(`${sentenceCount} ${sentenceCount === 1 ? "sentence" : "sentences"}`);
}

form.addEventListener("submit", showParses);
form.addEventListener("change", (event) => {
  if (event.target.type === "checkbox" && form.elements.text.value) form.requestSubmit();
});
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
