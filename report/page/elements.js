// One criterion's elements, each with links to its ends.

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

/** The choice of elements by their status. @param {string} usual */
export function showing(usual) {
  const name = Object.keys(SHOWS).find((own) => own === asked("show")) ?? usual;
  const control = picker(
    "Show",
    "show",
    Object.keys(SHOWS).map((own) => [own, own]),
    name,
  );
  return { name, control, isShown: SHOWS[name] };
}

/** @param {number} criterion */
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
  const [show, { skip, size }, count] = [showing("uncovered"), page(), countFiles(criterion)];
  /** @type {Row[]} */
  let rows = [];
  for (const [file, own] of index.files.entries()) {
    if (rows.length > skip + size || !show.isShown(countFiles(criterion, [own]))) continue;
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
