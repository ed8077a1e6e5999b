for (const container of document.querySelectorAll(".searchable")) {
  const rows = [...container.querySelectorAll("tbody tr")];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search this table" });
  input.setAttribute("aria-label", input.placeholder);
  const status = document.createElement("output");
  const filterRows = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    let matchCount = 0;
    rows.forEach((row, index) => {
      row.hidden = !words.every((word) => texts[index].includes(word));
      matchCount += row.hidden ? 0 : 1;
    });
    status.textContent = `${matchCount.toLocaleString("en")} of ${container.dataset.rows} rows`;
  };
  input.addEventListener("input", filterRows);
  container.prepend(input, status);
  filterRows();
}
