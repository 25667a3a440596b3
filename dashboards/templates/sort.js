// A click on a heading sorts by that column: numbers by value, names naturally, and blanks last.
const names = new Intl.Collator("en", { numeric: true });
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].map((row) => {
      const text = row.cells[heading.cellIndex].textContent;
      return { row, text, number: parseFloat(text.replace(/^[<>]/, "")) };
    });
    rows.sort(
      (a, b) =>
        !a.text - !b.text ||
        isNaN(a.number) - isNaN(b.number) ||
        sign * (a.number - b.number || names.compare(a.text, b.text)),
    );
    body.append(...rows.map(({ row }) => row));
  });
}
