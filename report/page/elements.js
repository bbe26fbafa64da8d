// The Elements view: one criterion's elements, chosen by their status, each with links to its ends.

import { countFiles, countRow, filter } from "./counts.js";
import { criterionNamed, index, loadFile } from "./data.js";
import { h } from "./dom.js";
import { MEANINGS } from "./glossary.js";
import { elementItem, leftOut, meter, page, pager, picker, score } from "./parts.js";
import { asked } from "./route.js";

/** @type {Record<string, (count: Count) => boolean>} */
const SHOWS = {
  uncovered: ({ covered, total }) => covered < total,
  covered: ({ covered }) => covered > 0,
  infeasible: ({ infeasible = 0 }) => infeasible > 0,
  waived: ({ waived = 0 }) => waived > 0,
  all: ({ total, infeasible = 0, waived = 0 }) => total + infeasible + waived > 0,
};

/** The "Show" picker, and the test that it chooses. @param {string} usual What is shown unless the address says. */
export function showing(usual) {
  const name = Object.keys(SHOWS).find((status) => status === asked("show")) ?? usual;
  const control = picker(
    "Show",
    "show",
    Object.keys(SHOWS).map((status) => [status, status]),
    name,
  );
  return { name, control, isShown: SHOWS[name] };
}

/** A notice, if some of a criterion's elements have no row. @param {number} criterion */
export const unlisted = (criterion) =>
  index.criteria[criterion].unlisted &&
  h(
    "p.notice",
    {},
    `⚠ Too much of ${index.criteria[criterion].name} is uncovered to list it all. The totals include everything, but those of a single line may not.`,
  );

export async function elementsView() {
  const criterion = filter.criterion ?? criterionNamed("lines");
  const { name, byIteration } = index.criteria[criterion];
  const show = showing("uncovered");
  const { skip, size } = page();
  const count = countFiles(criterion);
  /** @type {Row[]} */
  let rows = [];
  for (const [file, totals] of index.files.entries()) {
    if (rows.length > skip + size || !show.isShown(countFiles(criterion, [totals]))) continue;
    const all = (await loadFile(file)).rows;
    rows = rows.concat(all.filter((row) => row.stops[0][1] === file && show.isShown(countRow(row, criterion))));
  }
  const none = show.name === "all" ? "There are no elements." : `Nothing is ${show.name}.`;
  return [
    h("h1", {}, name),
    h("p", {}, `${MEANINGS[name]}. `, filter.criterion === null && "Choose another criterion at the top of the page."),
    h("div.toolbar", {}, score(count), meter(count), leftOut(count), show.control),
    unlisted(criterion),
    rows.length === 0 && h("p", {}, show.isShown(count) ? "The page has no room to list them." : none),
    h(
      "ul.elements",
      {},
      rows.slice(skip, skip + size).map((row) => elementItem(row, byIteration)),
    ),
    pager(rows.length > skip + size),
  ];
}
