// The Tests view: the runs, with what each adds to the coverage, and the generated tests.

import { isChosen } from "./counts.js";
import { index, testOf } from "./data.js";
import { figure, h, joined } from "./dom.js";
import { command, page, pager, table } from "./parts.js";
import { address } from "./route.js";

/** @param {Run} run @param {number} number */
function runRow(run, number) {
  return [
    h("a", { href: address("summary", { test: testOf(run) }), title: "Show only what this test covers" }, testOf(run)),
    h("code.quiet", {}, run.id),
    run.counted ? run.ranks : `${run.ranks} (not counted)`,
    run.exit ?? "–",
    figure(run.covers),
    figure(run.alone),
    run.smallest ? "✓ needed" : "spare",
    index.timelines.includes(number) && h("a", { href: address("timeline", { run: number }) }, "Timeline"),
  ];
}

/** @param {Index["tests"][number]} test */
function generated({ path, name, purpose, text }) {
  // A unit test's runs are named `Suite.Test`, and its file has `(Suite, Test)`.
  const isInFile = (/** @type {string} */ test) => test === name || text.includes(`(${test.replace(".", ", ")})`);
  const tests = [...new Set(index.runs.flatMap((run) => run.name ?? []))].filter(isInFile);
  const links = tests.map((test) => h("a", { href: address("summary", { test }) }, test));
  return h(
    "details.test",
    {},
    h("summary", {}, h("code", {}, path), ` ${purpose}`),
    h("pre.excerpt", {}, text),
    h("p", {}, links.length > 0 ? ["Show the coverage of ", joined(links, ", ")] : "It has no run in this report."),
  );
}

export function testsView() {
  const { skip, size } = page();
  const runs = [...index.runs.entries()].filter(([, run]) => isChosen(run));
  const rows = runs.slice(skip, skip + size).map(([number, run]) => runRow(run, number));
  return [
    h("h1", {}, "Tests"),
    h("p", {}, index.smallest),
    table(
      ["Test", "Run", "#Ranks", "#Exit status", "#Elements covered", "#By it alone", "Smallest set", "Messages"],
      rows,
    ),
    pager(runs.length > skip + size),
    h("h2", {}, "Generated tests"),
    index.tests.length > 0
      ? [h("p", {}, "Run them again with ", command("vali test")), index.tests.map(generated)]
      : h("p", {}, "There are none yet. Write some with ", command("vali gen -n RANKS -- PROGRAM")),
  ];
}
