// The page's data, as report/src/html writes them. Files, runs, criteria and findings are known by position.

declare global {
  /** Null where ranks are folded. */
  type Rank = number | null;
  /** The rank of an element or of its send, and that of its receive. */
  type Ranks = [Rank, Rank];
  /** The runs that covered something: 0 for none, or else one more than a position in `Index.sets`. */
  type RunSet = number;
  type Place = [file: number, line: number];
  type Stop = [what: string, file: number, line: number, callers: Place[]];
  /** Each excuse is 0 for none, or else one more than a position in `Index.excuses`. */
  type Case = [
    ranks: Ranks,
    runs: RunSet,
    iterations: [send: number, receive: number, runs: RunSet][],
    excuses: [itself: number, byIteration: number],
  ];
  type LeftOut = [infeasible: number, waived: number];
  type Reason = [status: "infeasible" | "waived", text: string];
  type Reached = [Rank, RunSet][];

  interface Count {
    covered: number;
    /** The covered and the uncovered. */
    total: number;
    infeasible?: number;
    waived?: number;
  }

  interface Finding {
    kind: string;
    message: string;
    run: string;
    runs: number;
    reproduce: string;
    case?: string;
    reason?: string;
    sites: { file: string; line: number; rank: number; iteration?: number; note?: string }[];
  }

  interface Run {
    id: string;
    name: string | null;
    ranks: number;
    exit: number | null;
    counted: boolean;
    covers: number;
    alone: number;
    smallest: boolean;
  }

  interface Index {
    project: string;
    heading: string;
    report: {
      ranks: Rank;
      k: number;
      findings: Finding[];
      suppressed: Finding[];
      warnings: string[];
      waivers: { file: string; line: number; reason: string; state: string; waived: number }[];
      not_measured: { file: string; line: number; function?: string; what: string; reason: string }[];
      baseline?: {
        criteria: Record<string, { gained: number; lost: number }>;
        lost: string[];
        new_findings: Finding[];
        gone_findings: Finding[];
      };
    };
    chosen: string | null;
    criteria: { name: string; byIteration: boolean; unlisted: boolean }[];
    files: {
      name: string;
      edited: boolean;
      tallies: [criterion: number, ranks: Ranks, runs: RunSet, elements: number][];
      excused: [criterion: number, ranks: Ranks, elements: LeftOut][];
    }[];
    next: { text: string; ends: Stop[] }[];
    /** A cell of the grid is 0, or one more than a position in `reasons`. A single one stands for all. */
    excuses: [elements: LeftOut, cells: number[]][];
    reasons: Reason[];
    runs: Run[];
    smallest: string;
    /** What each kind of finding means, and what cures it. */
    kinds: Record<string, string[]>;
    /** An earlier set, and one more run. */
    sets: [RunSet, number][];
    /** The runs that have one. */
    timelines: number[];
    tests: { path: string; name: string; purpose: string; text: string }[];
  }

  interface PackedRows {
    stops: Stop[];
    rows: [criteria: number, stops: number[], last: [number, number], cases: Case[]][];
  }

  /** An element on all of its ranks. */
  interface Row {
    /** A bit for each criterion that has it. */
    criteria: number;
    stops: Stop[];
    /** The last iterations of its send and receive, or 0. */
    last: [number, number];
    cases: Case[];
  }

  interface SourceFile {
    lines: string[] | null;
    changed: number[];
    rows: Row[];
  }

  interface Graph {
    name: string;
    line: number;
    nodes: [id: number, file: number, line: number, call: string | null, reached: Reached][];
    edges: [from: number, to: number, outcome: string | null, reached: Reached][];
  }

  interface Step {
    kind: "send" | "receive" | "unanswered" | "collective";
    lane: number;
    column: number;
    what: string;
    iteration: number;
    place: Place | null;
    from: number | null;
    meeting: number | null;
  }

  interface Timeline {
    lanes: [rank: number, ending: string][];
    steps: Step[];
    whole: [steps: number, ranks: number];
    gaps: number[];
    rivals: [send: number, receive: number][];
    waits: [step: number, ranks: number[]][];
    marks: [finding: number, rank: number, step: number | null][];
  }

  /** For each run. */
  type Traffic = [from: number, to: number, messages: number][][];

  type Child = Node | string | number | null | undefined | false | Child[];
  type Attributes = Record<string, string | number | boolean | null | undefined | EventListener>;
  type Query = Record<string, string | number | null | undefined>;
}

export {};
