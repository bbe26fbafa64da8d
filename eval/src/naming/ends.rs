//! An element as the places that it joins, and its id.

use std::fmt::Write;

use serde::Serialize;
use vali_elem::{Element, End, Rounds, Side, Site};
use vali_model::{Construct, DefId, EdgeId, FunctionId, Iteration, Outcome, Place, Rank, UseId, UseKind};
use xxhash_rust::xxh3::xxh3_64;

use super::names::Names;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Point {
    pub file: String,
    pub line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iteration: Option<Iteration>,
    /// The callers of a site, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
}

/// Only the ends that apply to an element are there.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ends {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Point>,
    /// Where a control edge leads. It starts at `node`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub def: Option<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send: Option<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recv: Option<Point>,
    #[serde(rename = "use", skip_serializing_if = "Option::is_none")]
    pub used: Option<Point>,
    /// Of a branch or a p-use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// Of a collective's communicator: "1", "2" or "3+".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<&'static str>,
    /// Of an OpenMP construct: its directive's name, its schedule, and "team", "fewer", "more" or "nested".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub construct: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<&'static str>,
}

impl Ends {
    pub fn points(&self) -> impl Iterator<Item = &Point> {
        [&self.node, &self.to, &self.def, &self.send, &self.recv, &self.used].into_iter().flatten()
    }
}

/// The rank and iteration that a point has.
type When = (Option<Rank>, Iteration);

impl Names<'_> {
    pub fn ends(&self, element: &Element, rounds: Rounds) -> Ends {
        let (functions, never, mut ends) = (&self.program.functions, Iteration(0), Ends::default());
        match *element {
            Element::Line { file, line, rank } => {
                ends.node =
                    Some(Point { file: self.path(&self.program.files[file]), line, rank, ..Point::default() })
            }
            Element::Node { function, node, rank } => {
                ends.node = Some(self.point(function, functions[function].nodes[node].place, (rank, never)))
            }
            Element::Edge { function, edge, rank } => {
                let own = &functions[function].edges[edge];
                ends.node = Some(self.point(function, own.place, (rank, never)));
                ends.to = Some(self.point(function, functions[function].nodes[own.to].place, (rank, never)));
                ends.outcome = self.outcome(function, edge);
            }
            Element::Pair { function, used, def, rank } => {
                ends.def = def.map(|def| self.def(function, def, (rank, never)));
                (ends.used, ends.outcome) = self.used(function, used, (rank, never));
            }
            Element::Def { function, def, rank, .. } => {
                ends.def = Some(self.def(function, def, (rank, never)));
                ends.node = ends.def.clone();
            }
            Element::Site { end, .. } => ends.node = Some(self.site(&end.site, (end.rank, never))),
            Element::Event { side: Side::Send, end } => {
                ends.node = Some(self.site(&end.site, (end.rank, rounds.send)))
            }
            Element::Event { end, .. } | Element::Fill { end } => {
                ends.node = Some(self.site(&end.site, (end.rank, rounds.receive)))
            }
            Element::Message { send, receive, def, used } => {
                let (from, to) = ((send.rank, rounds.send), (receive.rank, rounds.receive));
                (ends.send, ends.recv) =
                    (Some(self.site(&send.site, from)), Some(self.site(&receive.site, to)));
                ends.def = def.map(|def| self.def(send.site.call.function, def, from));
                (ends.used, ends.outcome) =
                    used.map(|used| self.used(receive.site.call.function, used, to)).unwrap_or_default();
            }
            Element::Collective { site, size } => {
                (ends.node, ends.size) =
                    (Some(self.site(&site, (None, never))), Some(["1", "2", "3+"][size as usize]));
            }
            Element::Construct { function, construct, load, rank } => {
                let Construct { directive, place, .. } = &functions[function].constructs[construct as usize];
                ends.node = Some(self.point(function, *place, (rank, never)));
                ends.construct = Some(directive.name.clone());
                ends.schedule = directive.arguments("schedule").next().map(String::from);
                ends.load = Some(["team", "fewer", "more", "nested"][load as usize]);
            }
        }
        ends
    }

    fn point(&self, function: FunctionId, place: Place, (rank, iteration): When) -> Point {
        let iteration = Some(iteration).filter(|iteration| iteration.0 > 0);
        Point { file: self.file(function, place), line: place.line, rank, iteration, ..Point::default() }
    }

    pub fn site(&self, site: &Site, when: When) -> Point {
        let via = site
            .callers()
            .map(|call| self.point(call.function, call.get(self.program).place, When::default()))
            .collect();
        Point { via, ..self.point(site.call.function, site.call.get(self.program).place, when) }
    }

    fn def(&self, id: FunctionId, def: DefId, when: When) -> Point {
        let function = &self.program.functions[id];
        let def = &function.defs[def];
        Point { variable: Some(function.variables[def.variable].clone()), ..self.point(id, def.place, when) }
    }

    fn used(&self, id: FunctionId, used: UseId, when: When) -> (Option<Point>, Option<String>) {
        let function = &self.program.functions[id];
        let used = &function.uses[used];
        let point = Point {
            variable: Some(function.variables[used.variable].clone()),
            ..self.point(id, used.place, when)
        };
        (Some(point), if let UseKind::Predicate(edge) = used.kind { self.outcome(id, edge) } else { None })
    }

    pub fn outcome(&self, function: FunctionId, edge: EdgeId) -> Option<String> {
        Some(match &self.program.functions[function].edges[edge].outcome {
            Outcome::Always => return None,
            Outcome::Throws => "throws".into(),
            Outcome::True => "true".into(),
            Outcome::False => "false".into(),
            Outcome::Case(Some((low, high))) if low == high => format!("case {low}"),
            Outcome::Case(Some((low, high))) => format!("case {low} ... {high}"),
            Outcome::Case(None) => "case".into(),
            Outcome::Default => "default".into(),
            Outcome::Label(name) => format!("goto {name}"),
        })
    }

    /// The functions in which an element's id counts positions.
    pub fn functions_of(&self, element: &Element) -> Vec<FunctionId> {
        let functions = |sites: &[Site]| {
            let calls = sites.iter().flat_map(|site| [site.call].into_iter().chain(site.callers()));
            calls.map(|call| call.function).collect()
        };
        match *element {
            Element::Line { file, line, .. } => Vec::from_iter(self.function_above(file, line)),
            Element::Node { function, .. }
            | Element::Edge { function, .. }
            | Element::Pair { function, .. }
            | Element::Def { function, .. }
            | Element::Construct { function, .. } => vec![function],
            Element::Site { end, .. } | Element::Event { end, .. } | Element::Fill { end } => {
                functions(&[end.site])
            }
            Element::Message { send, receive, .. } => functions(&[send.site, receive.site]),
            Element::Collective { site, .. } => functions(&[site]),
        }
    }

    /// Made of function names and positions within functions, so it survives edits to other functions.
    pub fn id(&self, element: &Element, rounds: Rounds) -> String {
        format!("{:016x}", id_at(&mut self.id_key(element), rounds))
    }

    /// What an element's ids at all iterations are made from.
    pub fn id_key(&self, element: &Element) -> String {
        let site = |site: &Site| {
            String::from_iter(
                [site.call]
                    .into_iter()
                    .chain(site.callers())
                    .map(|call| format!("{} {} ", self.key(call.function), call.call)),
            )
        };
        let rank = |rank: &Option<Rank>| rank.map_or("*".into(), |rank| rank.to_string());
        let end = |end: &End| site(&end.site) + &rank(&end.rank);
        let number = |id: Option<u32>| id.map_or("-".into(), |id| id.to_string());
        match element {
            Element::Line { file, line, rank: own } => {
                format!("line {} {}", self.line_key(*file, *line), rank(own))
            }
            Element::Node { function, node, rank: own } => {
                format!("node {} {node} {}", self.key(*function), rank(own))
            }
            Element::Edge { function, edge, rank: own } => {
                format!("edge {} {edge} {}", self.key(*function), rank(own))
            }
            Element::Pair { function, used, def, rank: own } => {
                format!("pair {} {} {used} {}", self.key(*function), number(def.map(|def| def.0)), rank(own))
            }
            Element::Def { function, def, rank: own, across } => {
                format!("def {} {def} {across} {}", self.key(*function), rank(own))
            }
            Element::Site { side, end: own } => format!("site {} {}", *side as u8, end(own)),
            Element::Event { side, end: own } => format!("event {} {}", *side as u8, end(own)),
            Element::Fill { end: own } => format!("fill {}", end(own)),
            Element::Message { send, receive, def, used } => {
                format!(
                    "message {} {} {} {}",
                    number(def.map(|def| def.0)),
                    end(send),
                    end(receive),
                    number(used.map(|used| used.0))
                )
            }
            Element::Collective { site: own, size } => format!("collective {} {}", site(own), *size as u8),
            Element::Construct { function, construct, load, rank: own } => {
                format!("construct {} {construct} {} {}", self.key(*function), *load as u8, rank(own))
            }
        }
    }
}

/// The id of the element with this [`Names::id_key`]. `key` is as it was afterwards.
pub fn id_at(key: &mut String, rounds: Rounds) -> u64 {
    let length = key.len();
    let _ = write!(key, " {} {}", rounds.send, rounds.receive);
    let id = xxh3_64(key.as_bytes());
    key.truncate(length);
    id
}
