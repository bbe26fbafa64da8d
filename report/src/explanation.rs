//! One element, found by its id: why it is infeasible or waived, or what would reach it.

use std::collections::HashSet;

use serde::Serialize;
use vali_elem::{Condition, Conditions, Criterion, Element, Rounds, Side, Way, criteria};
use vali_eval::{Covered, MAX_NAMED_PLACES, Status};
use vali_model::{FunctionId, Place, Rank};

use crate::text::{count, view_of};
use crate::{Listed, Names, Scope, printable};

const FORMAT: u32 = 1;
/// In characters, of a quoted line.
const LONGEST_LINE: usize = 160;

/// Gives a source file's contents by its path, if it is there.
type Read<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

#[derive(Serialize)]
pub struct Explanation {
    format: u32,
    #[serde(flatten)]
    element: Listed,
    criteria: Vec<&'static str>,
    /// Where it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiver: Option<Quoted>,
    /// Of an uncovered element.
    ways: Vec<Part>,
    #[serde(skip)]
    view: String,
}

/// What one rank must do.
#[derive(Serialize)]
struct Part {
    rank: Option<Rank>,
    /// The function in which it starts.
    from: String,
    text: String,
    conditions: Vec<Said>,
}

#[derive(Serialize)]
struct Said {
    kind: &'static str,
    text: String,
    places: Vec<Quoted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trips: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<Rank>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    settled: bool,
}

impl Said {
    fn lines(&self) -> impl Iterator<Item = (&str, u32)> {
        self.places.iter().map(|own| (&*own.file, own.line))
    }
}

#[derive(Default, Serialize)]
struct Quoted {
    file: String,
    line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<String>,
}

fn said(names: &Names, condition: &Condition, read: Read) -> Said {
    let quoted = |(function, place): (FunctionId, Place)| {
        let bytes = read(&names.program.files[names.program.file_of(function, place)]).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let source = text.lines().nth((place.line as usize).wrapping_sub(1));
        let source = source.map(|line| line.trim().chars().take(LONGEST_LINE).collect());
        Quoted { file: names.file(function, place), line: place.line, source, outcome: None }
    };
    let places = names.places(condition).into_iter().map(quoted).collect();
    let mut said = Said {
        kind: "",
        text: names.condition(condition),
        places,
        trips: None,
        sender: None,
        settled: false,
    };
    match condition {
        Condition::Branch { function, edges, is_settled } => {
            (said.kind, said.settled) = ("branch", *is_settled);
            said.places
                .iter_mut()
                .zip(edges)
                .for_each(|(own, edge)| own.outcome = names.outcome(*function, *edge));
        }
        Condition::Call { .. } => said.kind = "call",
        Condition::Trips { times, .. } => (said.kind, said.trips) = ("trips", Some(times.0)),
        Condition::Sender { send, .. } => (said.kind, said.sender) = ("sender", send.rank),
        Condition::Unchanged { .. } => said.kind = "unchanged",
        Condition::Used { .. } => said.kind = "used",
    }
    said
}

fn part(scope: &Scope, element: &Element, way: &Way, read: Read) -> Part {
    let from = scope.names.program.functions[way.start].name.clone();
    let who = match way.rank.zip(scope.evidence.pcfg.view.ranks) {
        Some((rank, ranks)) => format!("Rank {rank} of {ranks}"),
        None => "Some rank".into(),
    };
    let ends = scope.names.ends(element, Rounds::default());
    let goal = match (way.side, element) {
        (Some(Side::Send), _) => "to the send".into(),
        (Some(_), _) => "to the receive".into(),
        (_, Element::Collective { size, .. }) if *size as usize == 2 => "there with 3 or more ranks".into(),
        (_, Element::Collective { size, .. }) => format!("there with {}", count(*size as usize + 1, "rank")),
        _ if ends.construct.is_some() => "there with two or more threads".into(),
        _ => "there".to_owned(),
    };
    let entry = if from == "main" { "" } else { ", which only a pointer or unmeasured code calls" };
    let text = format!("{who} gets {goal} from `{from}`{entry}");
    Part {
        rank: way.rank,
        from,
        text,
        conditions: way.conditions.iter().map(|own| said(scope.names, own, read)).collect(),
    }
}

impl Explanation {
    pub fn new(scope: &Scope, (element, rounds): Covered, read: Read) -> Explanation {
        let pcfg = scope.evidence.pcfg;
        let row = scope.evidence.coverage.row(pcfg, element, rounds);
        let status = row.status(rounds);
        let waiver = row.waived.by(rounds).filter(|_| status == Status::Waived).map(|index| {
            let (path, line) = &pcfg.waivers.all[index].origin;
            Quoted { file: scope.names.path(&path.to_string_lossy()), line: *line, ..Quoted::default() }
        });
        let ways =
            if status == Status::Uncovered { Conditions::new(pcfg).of(&element, rounds) } else { Vec::new() };
        // Which of a def's two forms a criterion has, only its list says.
        let has_it = |own: &&Criterion| {
            own.has_kind(pcfg, &element, rounds != Rounds::default())
                && (!matches!(element, Element::Def { .. })
                    || own.required(pcfg).any(|(def, _)| def == element))
        };
        Explanation {
            format: FORMAT,
            element: Listed::of(scope, &row, rounds, &scope.shared_sites()),
            criteria: criteria::ALL.iter().filter(has_it).map(|own| own.name).collect(),
            waiver,
            ways: ways.iter().map(|way| part(scope, &element, way, read)).collect(),
            view: view_of(pcfg.view.ranks, pcfg.view.k),
        }
    }

    pub fn text(&self) -> String {
        let Listed { id, status, reason, description, .. } = &self.element;
        let mut lines = vec![
            format!("{id} {description}"),
            format!("  in {} ({})", self.criteria.join(", "), self.view),
            String::new(),
        ];
        let at = self.waiver.as_ref().map(|own| format!(" at {}:{}", own.file, own.line)).unwrap_or_default();
        lines.extend(reason.iter().map(|reason| format!("It is {}{at}: {reason}", status.name())));
        if *status == Status::Covered {
            lines.push(format!(
                "It is covered; `vali runs --covering {id}` with the same options names the runs."
            ));
        }
        for way in &self.ways {
            lines.push(format!("{}{}", way.text, if way.conditions.is_empty() { "." } else { " if:" }));
            // Each part of `a && b` is a condition, and their line is quoted once.
            for alike in way.conditions.chunk_by(|a, b| a.lines().eq(b.lines())) {
                lines.extend(alike.iter().map(|condition| format!("  {}", condition.text)));
                let mut seen = HashSet::new();
                let places = alike[0]
                    .places
                    .iter()
                    .filter(|own| seen.insert((&own.file, own.line)))
                    .take(MAX_NAMED_PLACES);
                let quote = |own: &Quoted| {
                    Some(format!("  {:>7} | {}", own.line, own.source.as_ref()?.replace('\t', " ")))
                };
                lines.extend(places.filter_map(quote));
            }
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}
