for (const box of document.querySelectorAll("input[data-filters]")) {
  const rows = [...box.nextElementSibling.querySelector("tbody").rows];
  const texts = rows.map((row) => row.textContent.toLowerCase());
  box.hidden = false;
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => (row.hidden = !words.every((word) => texts[i].includes(word))));
  });
}
