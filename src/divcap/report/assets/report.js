// Filters, sorts and pages the report's cards. It follows search.js in one script.
const PAGE_SIZE = 25;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const lemmas = addLemmas(new Map(), data.lemmas);
const fields = [...$("filters").querySelectorAll("input, select")];
const settingOf = (field) => (field.type === "checkbox" ? "checked" : "value");
let matching = data.rows;
let page = 0;

function filter() {
  const matches = matcher($("search").value, lemmas);
  const name = fold($("name").value.trim());
  const onlyFlagged = $("flagged").checked;
  matching = data.rows.filter((row) => {
    return (row.flagged || !onlyFlagged) && fold(row.name).includes(name) && matches(row.name, row.texts);
  });
  if ($("order").value) sort($("order").value);
  show(0);
}

// `order` is a sign and a key, as in "-CIDEr/0". Rows without the key come last in both directions.
function sort(order) {
  const sign = order.startsWith("-") ? -1 : 1;
  const key = order.slice(1);
  const rank = (row) => (key in row.keys ? sign * row.keys[key] : Number.MAX_VALUE);
  matching.sort((a, b) => rank(a) - rank(b));
}

function show(number) {
  page = number;
  const pages = Math.ceil(matching.length / PAGE_SIZE);
  // The cards were escaped when the report was written.
  $("cards").innerHTML = matching.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map((row) => row.html).join("");
  $("count").textContent = `${matching.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")} match`;
  $("page").textContent = `Page ${page + 1} of ${pages}`;
  $("pages").hidden = pages < 2;
  $("previous").disabled = page === 0;
  $("next").disabled = page + 1 >= pages;
}

function turnPage(by) {
  show(page + by);
  $("cards").focus({ preventScroll: true });
  $("filters").scrollIntoView();
}

$("previous").addEventListener("click", () => turnPage(-1));
$("next").addEventListener("click", () => turnPage(1));
$("filters").addEventListener("input", () => {
  filter();
  history.replaceState(fields.map((field) => field[settingOf(field)]), "");
});

$("data").remove();
history.state?.forEach((value, index) => {
  fields[index][settingOf(fields[index])] = value;
});
filter();
