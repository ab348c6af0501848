// A line that is pasted from a ticket has a bullet before its name, and its change after it.
const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
const nameIn = (text) => plain(text.replace(/^\s*[-*•]\s+|[`*]/g, "").replace(/[:|]?\s*[+−-]?\s?[\d.,]+\s*%.*$/, ""));
const wordsOf = (text) => text.split(/[\s,]+/).filter(Boolean);

// The history entry keeps what was typed, so that Back and a reload find it. A sandboxed page may not write there.
const remember = (number, text) => {
  try {
    history.replaceState({ ...history.state, [number]: text }, "");
  } catch {}
};

for (const [number, box] of document.querySelectorAll("input[data-filters]").entries()) {
  const body = box.parentElement.nextElementSibling.querySelector("tbody");
  const rows = [...body.rows].map((row) => {
    const text = plain([...row.cells].flatMap((cell) => [...cell.childNodes].map((node) => node.textContent)).join(" "));
    return { row, text, words: new Set(wordsOf(text)), name: plain(row.cells[0].firstChild?.textContent ?? "") };
  });
  const count = box.nextElementSibling;
  box.hidden = false;
  const example = [rows[0].name.match(/\w+/)?.[0], wordsOf(plain(rows[0].row.cells[1]?.textContent ?? "")).pop()];
  box.placeholder = `Filter rows, as in: ${example.join(" ")}`;
  const filter = () => {
    const sought = nameIn(box.value);
    const words = sought.split(" ").filter(Boolean);
    const rank = (each) => (each.name === sought ? 0 : wordsOf(sought).every((word) => each.words.has(word)) ? 1 : 2);
    rows.forEach((each) => (each.row.hidden = !words.every((word) => each.text.includes(word))));
    body.append(...[...rows].sort((a, b) => rank(a) - rank(b)).map((each) => each.row));
    const shown = rows.filter((each) => !each.row.hidden).length;
    count.textContent = words.length ? `${shown} of ${rows.length} rows match “${sought}”` : `${rows.length} rows`;
  };
  box.addEventListener("input", () => {
    remember(number, box.value);
    filter();
  });
  box.value = history.state?.[number] ?? "";
  filter();
}

for (const button of document.querySelectorAll("button[data-copies]")) {
  const source = document.getElementById(button.dataset.copies);
  button.hidden = false;
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // A sandboxed page may not use the clipboard, so the text is selected for the reader to copy.
      source.parentElement.open = true;
      getSelection().selectAllChildren(source);
    }
  });
}
