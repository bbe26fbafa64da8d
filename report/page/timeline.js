// The Timeline view: one run's messages from left to right, with a lane for each rank and its findings drawn on them.

import { filter, isChosen } from "./counts.js";
import { index, loadTimeline, report, testOf } from "./data.js";
import { addTo, figure, h, plural, replace, svg } from "./dom.js";
import { arrowheads, command, legend, picker, placeLink, sample } from "./parts.js";
import { address, askedNumber } from "./route.js";

const LANE = { top: 56, left: 24, labels: 72, ending: 210 };
const SHAPES = { send: "▶", receive: "●", unanswered: "○", collective: "■" };

/** Where the steps go, in pixels. `across` is the width of a column. @param {Timeline} timeline */
function geometry({ lanes, steps }) {
  const columns = (steps.at(-1)?.column ?? 0) + 1;
  const across = Math.max(22, Math.min(110, (Math.min(innerWidth, 1500) - 360) / columns));
  const down = lanes.length > 5 ? 52 : 84;
  const x = (/** @type {number} */ column) => LANE.left + (column + 0.5) * across;
  const y = (/** @type {number} */ lane) => LANE.top + lane * down;
  const at = (/** @type {number} */ step) => ({ x: x(steps[step].column), y: y(steps[step].lane) });
  return { x, y, at, across, end: x(columns), height: y(lanes.length - 1) + 44 };
}

/** @typedef {{ x: number, y: number }} Point */

/** An arrow that stops short of the shapes at its ends. @param {Point} from @param {Point} to @param {string} kind */
function arrow(from, to, kind, bend = from.y === to.y ? -22 : 0) {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const [dx, dy] = [(to.x - from.x) / length, (to.y - from.y) / length];
  const middle = `${(from.x + to.x) / 2 - dy * bend} ${(from.y + to.y) / 2 + dx * bend}`;
  const d = `M${from.x + 6 * dx} ${from.y + 6 * dy}Q${middle} ${to.x - 8 * dx} ${to.y - 8 * dy}`;
  return svg(`path.${kind}`, { d, "marker-end": `url(#head-${kind})` });
}

/** Draws all that lies under the steps: lanes, gaps, collectives and arrows.
 * @param {Timeline} timeline @param {ReturnType<typeof geometry>} geometry */
function lines({ lanes, steps, gaps, rivals: alternatives, waits }, { x, y, at, across, end, height }) {
  /** The lanes of each collective, by its column and its number. @type {Map<string, number[]>} */
  const collectives = new Map();
  for (const { meeting: group, column, lane } of steps)
    if (group !== null) addTo(collectives, `${column} ${group}`, lane);
  const only = filter.rank ?? askedNumber("lane");
  const isOnRank = (/** @type {number[]} */ ...ends) =>
    only === null || ends.some((step) => lanes[steps[step].lane][0] === only);
  const waiting = (/** @type {number} */ step, /** @type {number} */ rank) => {
    const lane = lanes.findIndex(([laneRank]) => laneRank === rank);
    const stuck = waits.find(([stuckStep]) => steps[stuckStep].lane === lane);
    return lane >= 0 && arrow(at(step), stuck ? at(stuck[0]) : { x: end, y: y(lane) }, "waits", 26);
  };
  return [
    lanes.map((_, lane) => svg("path.lane", { d: `M0 ${y(lane)}H${end}` })),
    gaps.map((column) => [
      svg("path.gap", { d: `M${x(column) - across / 2} 22V${height}` }),
      svg("text.quiet", { x: x(column) - across / 2, y: 14, "text-anchor": "middle" }, "steps left out"),
    ]),
    [...collectives].map(([key, members]) =>
      svg("path.meeting", {
        d: `M${x(Number.parseInt(key, 10))} ${y(Math.min(...members))}V${y(Math.max(...members))}`,
      }),
    ),
    steps.map(({ from }, step) => from !== null && isOnRank(from, step) && arrow(at(from), at(step), "sent")),
    alternatives.map(([send, receive]) => isOnRank(send, receive) && arrow(at(send), at(receive), "rival", 18)),
    waits.map(([step, ranks]) => ranks.slice(0, 8).map((rank) => waiting(step, rank))),
  ];
}

/** @param {Timeline} timeline @param {number} number */
function stepText({ lanes, steps, rivals: alternatives }, number) {
  const { kind, lane, what, iteration, from } = steps[number];
  const rankOf = (/** @type {number} */ step) => `rank ${lanes[steps[step].lane][0]}`;
  const others = alternatives.filter(([, receive]) => receive === number).map(([send]) => rankOf(send));
  return [
    `Rank ${lanes[lane][0]}: ${what}, iteration ${iteration}.`,
    from !== null && `It took the message of ${rankOf(from)}.`,
    others.length > 0 && `It could have taken that of ${others.join(" or ")}.`,
    kind === "unanswered" && "It never completed.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Draws a flag at each step of a finding. Flags at one step are stacked.
 * @param {Timeline} timeline @param {ReturnType<typeof geometry>} geometry */
function findingFlags({ lanes, marks }, { y, at, end }) {
  /** @type {Map<string, number>} */
  const stacked = new Map();
  return marks.map(([finding, rank, step]) => {
    const lane = lanes.findIndex(([laneRank]) => laneRank === rank);
    if (lane < 0) return null;
    const point = step === null ? { x: end, y: y(lane) } : at(step);
    const key = `${rank} ${step}`;
    stacked.set(key, (stacked.get(key) ?? 0) + 1);
    return svg(
      `a.flag${askedNumber("finding") === finding ? ".chosen" : ""}`,
      { href: address("findings", { finding }) },
      svg("circle", { cx: point.x, cy: point.y, r: 12 }),
      svg(
        "text",
        { x: point.x - 10, y: point.y - 4 - 14 * (stacked.get(key) ?? 1) },
        `⚠ ${report.findings[finding].kind}`,
      ),
    );
  });
}

/** @param {Timeline} timeline */
function drawing(timeline) {
  const { lanes, steps } = timeline;
  const where = geometry(timeline);
  const { y, at, end, height, across } = where;
  const detail = h(
    "p.detail",
    { "aria-live": "polite" },
    "Point at a step, or move to it with Tab and the arrow keys, to see its call and its message.",
  );
  const pointed = svg("g");
  const shapes = steps.map(({ kind, place }, number) => {
    const show = () => {
      replace(detail, stepText(timeline, number), " ", place && placeLink(...place));
      replace(
        pointed,
        steps.map(
          ({ from }, step) => from !== null && [from, step].includes(number) && arrow(at(from), at(step), "pointed"),
        ),
      );
    };
    const onkeydown = (/** @type {Event} */ event) => {
      const next =
        shapes[number + ({ ArrowRight: 1, ArrowLeft: -1 }[/** @type {KeyboardEvent} */ (event).key] ?? Number.NaN)];
      if (next) event.preventDefault();
      next?.focus();
    };
    const href = place && address("source", { file: place[0], line: place[1] });
    return svg(
      `a.step.${kind}`,
      {
        href,
        tabindex: number === 0 ? 0 : -1,
        "aria-label": stepText(timeline, number),
        onfocus: show,
        onmouseenter: show,
        onkeydown,
      },
      svg("text.shape", { x: at(number).x, y: at(number).y + 5 }, SHAPES[kind]),
      across > 30 && place && svg("text.where", { x: at(number).x, y: at(number).y + 24 }, `:${place[1]}`),
    );
  });
  const endings = lanes.map(([, ending], lane) =>
    svg(ending === "finished" ? "text.quiet" : "text.trouble", { x: end + 18, y: y(lane) + 4 }, ending),
  );
  const labels = lanes.map(([rank], lane) => svg("text.name", { x: 4, y: y(lane) + 4 }, `rank ${rank}`));
  const all = [
    arrowheads(["sent", "rival", "waits", "pointed"]),
    lines(timeline, where),
    pointed,
    endings,
    findingFlags(timeline, where),
    shapes,
  ];
  const scroller = h(
    "div.scroll",
    {},
    svg("svg.drawing", { width: end + LANE.ending, height, role: "group", "aria-label": "The timeline" }, all),
  );
  return [
    detail,
    h("div.lanes", {}, svg("svg.drawing", { width: LANE.labels, height, "aria-hidden": "true" }, labels), scroller),
  ];
}

export async function timelineView() {
  const offered = index.timelines.filter((run) => isChosen(index.runs[run]));
  const weight = (/** @type {number} */ run) => (index.runs[run].counted ? index.runs[run].ranks : 0);
  const first =
    offered.find((run) => index.runs[run].id === report.findings[0]?.run) ??
    offered.toSorted((a, b) => weight(a) - weight(b)).at(-1);
  const run = offered.find((position) => position === askedNumber("run")) ?? first;
  const others = index.timelines.length < index.runs.length && [
    `This page has the timelines of ${figure(index.timelines.length)} of ${plural(index.runs.length, "run")}. For another: `,
    command("vali report --format html --run RUN"),
  ];
  if (run === undefined) return [h("h1", {}, "Timeline"), h("p", {}, others)];
  const timeline = await loadTimeline(run);
  const findings = report.findings.flatMap((reported, finding) =>
    reported.run === index.runs[run].id ? [{ reported, finding }] : [],
  );
  const option = (/** @type {number} */ position) => {
    const kinds = new Set(
      report.findings.filter((finding) => finding.run === index.runs[position].id).map((finding) => finding.kind),
    );
    const text = `${position + 1}. ${testOf(index.runs[position])}, ${plural(index.runs[position].ranks, "rank")}`;
    return /** @type {[number, string]} */ ([position, [text, ...kinds].join(" ⚠ ")]);
  };
  /** @type {[number, string][]} */
  const lanes = timeline.lanes.map(([rank]) => [rank, `rank ${rank}`]);
  const [steps, ranks] = timeline.whole;
  const cut = `This shows ${figure(timeline.steps.length)} of ${plural(steps, "step")}, on ${figure(timeline.lanes.length)} of ${plural(ranks, "rank")}: the start, the end, and what is around a finding.`;
  return [
    h("h1", {}, "Timeline"),
    h("p", {}, "One run's sends, receives and collectives, from left to right. Distances show order, not time."),
    h(
      "div.toolbar",
      {},
      picker("Run", "run", offered.map(option), run),
      filter.rank === null && picker("Messages of", "lane", [["", "all ranks"], ...lanes], askedNumber("lane")),
      command(`vali replay ${index.runs[run].id}`),
    ),
    findings.map(({ reported, finding }) =>
      h(
        "p.notice",
        {},
        "⚠ ",
        h("a", { href: address("findings", { finding }) }, reported.kind),
        `: ${reported.message}`,
      ),
    ),
    legend([
      [SHAPES.send, "send"],
      [SHAPES.receive, "receive"],
      [SHAPES.unanswered, "receive that never completed"],
      [SHAPES.collective, "collective"],
      [":27", "its line"],
      [sample("sent"), "message"],
      [sample("rival"), "could have been taken instead"],
      [sample("waits"), "waits for"],
    ]),
    steps === 0 ? h("p", {}, "This run has no messages and no collectives.") : drawing(timeline),
    h("p.quiet", {}, timeline.steps.length < steps && `${cut} `, others),
  ];
}
