// Counts covered and uncovered elements under the reader's filters: a criterion, a rank and a test.
// The counting is done here, and not in vali, so that a filter can change without a new report.

import { criterionNamed, index, report, testOf } from "./data.js";
import { asked, askedNumber } from "./route.js";

export const filter = {
  /** @type {number | null} */
  criterion: null,
  /** @type {Rank} */
  rank: null,
  /** @type {string | null} */
  test: null,
  /** For each set of runs, whether it holds a run of the chosen test. */
  covers: [false],
};

/** Sets `filter` from the address. */
export function readFilter() {
  const criterion = criterionNamed(asked("criterion") ?? "");
  filter.criterion = criterion < 0 ? null : criterion;
  filter.rank = askedNumber("rank", report.ranks ?? 0);
  filter.test = index.runs.map(testOf).find((test) => test === asked("test")) ?? null;
  filter.covers = [false];
  for (const [rest, run] of index.sets) filter.covers.push(filter.covers[rest] || isChosen(index.runs[run]));
}

/** @param {Run} run */
export const isChosen = (run) => filter.test === null || testOf(run) === filter.test;

/** Whether the rank filter lets an element through. One that has no rank belongs to all. @param {Rank[]} ranks */
export const isOnRank = (ranks) => filter.rank === null || ranks[0] === null || ranks.includes(filter.rank);

/** Whether a criterion has the row's element. @param {Row} row @param {number} criterion */
export const isOf = (row, criterion) => ((row.criteria >> criterion) & 1) === 1;

/** @param {Count[]} counts @returns {Count} */
export function sum(counts) {
  const all = { covered: 0, total: 0, infeasible: 0, waived: 0 };
  for (const { covered, total, infeasible = 0, waived = 0 } of counts) {
    all.covered += covered;
    all.total += total;
    all.infeasible += infeasible;
    all.waived += waived;
  }
  return all;
}

/** @param {Row} row @param {Case} rankCase @param {boolean} byIteration @returns {Count} */
export function countCase(row, [, runs, iterations, exclusions], byIteration) {
  const [infeasible, waived] = index.excuses[exclusions[Number(byIteration)] - 1]?.[0] ?? [0, 0];
  const sets = byIteration ? iterations.map((iteration) => iteration[2]) : [runs];
  const all = byIteration ? Math.max(row.last[0], 1) * Math.max(row.last[1], 1) : 1;
  return {
    covered: sets.filter((set) => filter.covers[set]).length,
    total: all - infeasible - waived,
    infeasible,
    waived,
  };
}

/** Why each cell of a case's grid is infeasible or waived, row by row. A single reason stands for all cells.
 * @param {Case} rankCase @param {boolean} byIteration @returns {(Reason | undefined)[]} */
export const reasonsOf = ([, , , exclusions], byIteration) =>
  (index.excuses[exclusions[Number(byIteration)] - 1]?.[1] ?? []).map((reason) => index.reasons[reason - 1]);

/** The row's cases that the rank filter lets through. @param {Row} row */
export const casesOf = (row) => row.cases.filter(([ranks]) => isOnRank(ranks));

/** @param {Row} row @param {number} criterion */
export function countRow(row, criterion) {
  const cases = isOf(row, criterion) ? casesOf(row) : [];
  return sum(cases.map((rankCase) => countCase(row, rankCase, index.criteria[criterion].byIteration)));
}

/** Counts the elements that start in these files, whether or not they have rows. @param {number} criterion */
export function countFiles(criterion, files = index.files) {
  const all = { covered: 0, total: 0, infeasible: 0, waived: 0 };
  for (const [counted, ranks, [infeasible, waived]] of files.flatMap((file) => file.excused)) {
    if (counted !== criterion || !isOnRank(ranks)) continue;
    all.infeasible += infeasible;
    all.waived += waived;
  }
  for (const [counted, ranks, runs, elements] of files.flatMap((file) => file.tallies)) {
    if (counted !== criterion || !isOnRank(ranks)) continue;
    all.total += elements;
    if (filter.covers[runs]) all.covered += elements;
  }
  return all;
}

/** @param {Reached} reached */
export function countReached(reached) {
  const onRank = reached.filter(([rank]) => isOnRank([rank]));
  return { covered: onRank.filter(([, runs]) => filter.covers[runs]).length, total: onRank.length };
}

/** Each status has a sign, so that colour is never the only way to tell. */
export const STATUSES = {
  covered: { sign: "✓", word: "covered" },
  partial: { sign: "◐", word: "partly covered" },
  uncovered: { sign: "✗", word: "uncovered" },
  infeasible: { sign: "∅", word: "infeasible" },
  waived: { sign: "≈", word: "waived" },
  none: { sign: "", word: "nothing to cover" },
};

/** @param {Count} count @returns {keyof typeof STATUSES} */
export function statusOf({ covered, total, infeasible, waived }) {
  if (total === 0 && waived) return "waived";
  if (total === 0) return infeasible ? "infeasible" : "none";
  if (covered === total) return "covered";
  return covered > 0 ? "partial" : "uncovered";
}

/** The percentage is rounded down, so that 100% means all. @param {Count} count */
export function percentage({ covered, total }) {
  if (total === 0) return "n/a";
  const tenths = Math.floor((1000 * covered) / total);
  return tenths === 0 && covered > 0 ? "<0.1%" : `${(tenths / 10).toFixed(1)}%`;
}
