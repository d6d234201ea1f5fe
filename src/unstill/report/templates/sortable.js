// A click on a heading of <table class="sortable"> sorts the rows: by each cell's data-value if it has one, else by its text.
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const numeric = heading.classList.contains("number");
      const before = heading.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : numeric;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

      const sign = descending ? -1 : 1;
      const value = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent.trim();
      const byText = (a, b) => sign * a.localeCompare(b, undefined, { numeric: true });
      const byNumber = (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) || 0;  // cells without a number go last
      const rows = [...table.tBodies[0].rows];
      rows.sort((a, b) => numeric ? byNumber(parseFloat(value(a)), parseFloat(value(b))) : byText(value(a), value(b)));
      rows.forEach((row) => table.tBodies[0].append(row));
    });
  });
}
