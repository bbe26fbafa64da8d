//! The values worth trying for a number, from what the code does with it and, failing that, from its name.

use vali_model::interface::{CType, Shape};

use super::lengths::{Upper, lead_of};
use super::{Draft, Purpose};
use crate::unit::infer::{Fact, Role, SIZE};

const RANKS: [&str; 16] = [
    "rank",
    "myrank",
    "myid",
    "me",
    "mype",
    "iam",
    "procid",
    "taskid",
    "myproc",
    "worldrank",
    "mpirank",
    "commrank",
    "ourrank",
    "thisrank",
    "myprocid",
    "myprocessor",
];
const SIZES: [&str; 18] = [
    "nprocs",
    "nranks",
    "numprocs",
    "numranks",
    "nproc",
    "npes",
    "commsize",
    "worldsize",
    "ntasks",
    "numtasks",
    "mpisize",
    "numprocessors",
    "numpes",
    "numprocesses",
    "nprocesses",
    "procs",
    "ranks",
    "np",
];
const BACKWARD: [&str; 12] =
    ["left", "prev", "src", "source", "from", "up", "north", "west", "lower", "below", "pred", "recv"];
/// A length that the code compares with a larger number is not made that large.
const LONGEST: i64 = 20_000;
const PAIR: &str = "(rank ^ 1) < size ? rank ^ 1 : MPI_PROC_NULL";
/// The two lists agree at each position.
const NEXT: [&str; 7] = [
    "(rank + 1) % size",
    "rank + 1 < size ? rank + 1 : MPI_PROC_NULL",
    "rank + 1 < size ? rank + 1 : -1",
    PAIR,
    "size - 1",
    "0",
    "MPI_PROC_NULL",
];
const PREVIOUS: [&str; 7] = [
    "(rank + size - 1) % size",
    "rank > 0 ? rank - 1 : MPI_PROC_NULL",
    "rank - 1",
    PAIR,
    "0",
    "size - 1",
    "MPI_PROC_NULL",
];

fn texts(list: &[&str]) -> Vec<String> {
    list.iter().map(|own| own.to_string()).collect()
}

/// The last name in `lvalue`, in small letters and without underscores.
fn plain_name(lvalue: &str) -> String {
    let last =
        lvalue.split(['.', '>', ':']).next_back().unwrap_or_default().split('[').next().unwrap_or_default();
    last.to_lowercase().replace('_', "")
}

fn integers(fact: &Fact) -> impl Iterator<Item = i64> {
    fact.literals
        .iter()
        .filter_map(|literal| literal.parse().ok())
        .filter(|own: &i64| own.unsigned_abs() < 1 << 30)
}

fn reals(fact: &Fact) -> impl Iterator<Item = f64> {
    fact.literals
        .iter()
        .filter_map(|own| own.trim_end_matches(['f', 'F', 'l', 'L']).parse().ok())
        .filter(|own: &f64| own.is_finite())
}

impl Draft<'_> {
    /// Whether `lvalue` is the rank's own number, or the number of ranks.
    pub(super) fn standing(&self, lvalue: &str, ty: &CType, path: &str) -> Option<&'static str> {
        let (name, fact) = (plain_name(lvalue), self.usage.fact(path));
        let has = |role| fact.roles.contains(&role);
        if !self.usage.has_mpi() || !matches!(ty.shape, Shape::Integer { .. }) || !self.loops.is_empty() {
            return None;
        }
        let is_peer = has(Role::Destination) || has(Role::Source) || has(Role::Root);
        // `size` is as often a length. It counts ranks where it decides peers, or follows a rank and sizes no buffer.
        let follows_rank =
            self.names.values().any(|own| own == "rank") && !has(Role::Count) && !has(Role::Index);
        match &*name {
            _ if RANKS.contains(&&*name) && !is_peer => Some("rank"),
            "id" | "pid" if has(Role::InPeer) && !is_peer => Some("rank"),
            "size" | "p" | "np" if !has(Role::Count) && (has(Role::InPeer) || follows_rank) => Some("size"),
            _ if SIZES.contains(&&*name) && name != "np" => Some("size"),
            _ => None,
        }
    }

    /// What stands for the value of a number, a bool or an enumeration.
    pub(super) fn number(&mut self, lvalue: &str, ty: &CType, path: &str) -> String {
        let usage = self.usage;
        let fact = usage.fact(path);
        if let Some(standing) = self.standing(lvalue, ty, path) {
            self.names.insert(path.into(), standing.into());
            return standing.into();
        }
        let is_signed = !matches!(ty.shape, Shape::Integer { signed: false, .. });
        let (mut choices, purpose) = match &ty.shape {
            // What is only written starts as a value that shows whether it was.
            Shape::Integer { .. } | Shape::Float { .. } if fact.is_written && !fact.is_read => {
                return if is_signed { "-1" } else { "99" }.into();
            }
            Shape::Enum(names) if self.loops.is_empty() => {
                (names.iter().take(16).cloned().collect(), Purpose::Other)
            }
            Shape::Enum(names) => {
                let [first, last] =
                    [names.first(), names.last()].map(|name| name.cloned().unwrap_or("{}".into()));
                (
                    [format!("{} % 2 ? {first} : {last}", self.index())]
                        .into_iter()
                        .chain(names.iter().take(8).cloned())
                        .collect(),
                    Purpose::Other,
                )
            }
            Shape::Bool if self.loops.is_empty() => (
                texts(
                    &["true", "false", "rank == 0", "rank % 2 == 0"][..if usage.has_mpi() { 4 } else { 2 }],
                ),
                Purpose::Other,
            ),
            Shape::Bool => {
                (vec![format!("{} % 3 != 1", self.index()), "true".into(), "false".into()], Purpose::Data)
            }
            Shape::Char => {
                let own =
                    if self.loops.is_empty() { "'a'".into() } else { format!("'a' + {} % 26", self.index()) };
                let compared = integers(fact).filter_map(|code| u8::try_from(code).ok().filter(u8::is_ascii));
                let spelled =
                    |code: u8| if code == 0 { "0".into() } else { format!("'{}'", code.escape_ascii()) };
                ([own].into_iter().chain(compared.map(spelled)).collect(), Purpose::Other)
            }
            Shape::Float { .. } if self.loops.is_empty() => (self.real(lvalue, fact), Purpose::Other),
            Shape::Float { .. } => (self.data(fact, false), Purpose::Data),
            _ if self.loops.is_empty() => self.integer(lvalue, fact),
            _ => self.integer_elements(lvalue, path, fact),
        };
        choices.retain(|choice| is_signed || !(choice.starts_with('-') || choice.contains("- 9")));
        if choices.is_empty() {
            return "{}".into();
        }
        if self.loops.is_empty() {
            self.names.insert(path.into(), lvalue.into());
        }
        self.knob(lvalue, &ty.without_const().declare(""), choices, purpose, path)
    }

    /// A number that differs for each element in the loops around.
    pub(super) fn index(&self) -> String {
        match self.loops.len() {
            0 => "0".into(),
            1 => "i".into(),
            depth => {
                format!("(3 * {} + {})", super::fill::counter(depth - 2), super::fill::counter(depth - 1))
            }
        }
    }

    fn integer(&self, lvalue: &str, fact: &Fact) -> (Vec<String>, Purpose) {
        let (has, name, has_mpi) =
            (|role| fact.roles.contains(&role), plain_name(lvalue), self.usage.has_mpi());
        let around = |most: i64| {
            let own = integers(fact).filter(move |own| own.abs() <= most).take(8);
            own.flat_map(|own| [own, own + 1, own - 1]).map(|own| own.to_string())
        };
        let list = |own: &[&str], most| texts(own).into_iter().chain(around(most)).collect::<Vec<_>>();
        if has(Role::Root) {
            return (texts(&["0", "size - 1", "size / 2"]), Purpose::Other);
        }
        if has(Role::Destination) || has(Role::Source) {
            return (self.peers(&name, fact), Purpose::Peer);
        }
        if has(Role::Threads) || name.contains("thread") && !name.contains("id") {
            return (list(&["2", "1", "4", "3"], 3), Purpose::Other);
        }
        if has(Role::Tag) {
            return (texts(&["7"]), Purpose::Other);
        }
        if has(Role::Start) && !has(Role::Bound) && !has(Role::Count) {
            return (list(&["1", "0", "2", "3"], LONGEST), Purpose::Other);
        }
        if has(Role::Bound) || has(Role::Count) {
            // A collective's counts are 2, and each rank's own must agree with them.
            let has_counts = self
                .usage
                .facts
                .iter()
                .any(|(path, own)| path.ends_with("[]") && own.roles.contains(&Role::Count));
            let first = if has_counts && has(Role::Count) { "2" } else { "6" };
            let mut own = list(&[first, "3", "1", "0", "2", "9", "4", "16", "-1"], LONGEST);
            own.extend(texts(&["2 * size", "2 + rank"]).into_iter().filter(|_| has_mpi));
            return (own, Purpose::Length);
        }
        if RANKS.contains(&&*name) || has(Role::Index) {
            return (list(&["2", "1", "0", "3", "5"], LONGEST), Purpose::Other);
        }
        let mut own = list(
            if has(Role::Divisor) {
                &["3", "1", "2", "4", "7"]
            } else {
                &["3", "1", "0", "2", "10", "-2", "37"]
            },
            i64::MAX,
        );
        // One that only decides conditions is most often a flag, and a factor of the rank count may be 1.
        own.splice(
            0..0,
            ((fact.roles.is_empty() && fact.literals.is_empty() || fact.literals.contains(SIZE))
                && !fact.decides.is_empty())
            .then(|| "1".into()),
        );
        if has_mpi {
            // What a rank contributes says most if it is its own; what steers the ranks must be the same on all.
            let at = if fact.decides.is_empty() && !has(Role::InPeer) && !has(Role::Divisor) {
                0
            } else {
                own.len()
            };
            own.insert(at, "3 + 4 * rank".into());
            // A flag may give ranks their parts in an exchange.
            own.splice(
                2..2,
                texts(&["rank % 2", "rank == 0"]).into_iter().filter(|_| !fact.decides.is_empty()),
            );
            own.splice(1..1, fact.literals.get(SIZE).cloned());
            own.extend(texts(&["size - 1", "rank", "size"]));
        }
        (own, Purpose::Other)
    }

    fn peers(&self, name: &str, fact: &Fact) -> Vec<String> {
        let is_peer =
            |own: &&Fact| own.roles.contains(&Role::Destination) || own.roles.contains(&Role::Source);
        let is_both = fact.roles.contains(&Role::Destination) && fact.roles.contains(&Role::Source);
        let inputs = self.usage.facts.iter().filter(|(path, _)| !path.starts_with('%'));
        if is_both && inputs.map(|(_, own)| own).filter(is_peer).count() == 1 {
            return texts(&[
                PAIR,
                "size - 1 - rank",
                "(rank ^ 1) < size ? rank ^ 1 : -1",
                "MPI_PROC_NULL",
                "0",
                "size - 1",
            ]);
        }
        let earlier = self.inputs.iter().filter(|knob| knob.purpose == Purpose::Peer);
        let is_backward = match is_both {
            _ if BACKWARD.iter().any(|word| name.contains(word)) => true,
            true => {
                2 * earlier.clone().filter(|knob| knob.candidates[0] == PREVIOUS[0]).count() < earlier.count()
            }
            false => fact.roles.contains(&Role::Source),
        };
        texts(if is_backward { &PREVIOUS } else { &NEXT })
    }

    fn integer_elements(&mut self, lvalue: &str, path: &str, fact: &Fact) -> (Vec<String>, Purpose) {
        let (has, i, name) = (
            |role| fact.roles.contains(&role),
            super::fill::counter(self.loops.len() - 1),
            plain_name(lvalue),
        );
        let array = self.loops.last().cloned().unwrap_or_default();
        let has_starts = self
            .usage
            .facts
            .iter()
            .any(|(path, own)| path.contains("[]") && own.roles.contains(&Role::Start));
        let (upper, choices) = if has(Role::Destination) || has(Role::Source) {
            let either = |at: usize| format!("{i} % 2 ? ({}) : ({})", NEXT[at], PREVIOUS[at]);
            (
                Upper::Peer,
                vec![
                    format!("(rank + 1 + {i}) % size"),
                    PAIR.into(),
                    either(0),
                    either(1),
                    either(2),
                    i.into(),
                ],
            )
        } else if has(Role::Start) || name.contains("displ") || name.contains("offset") && has(Role::Index) {
            (Upper::Offset(array), vec![format!("2 * {i}"), format!("{i} + {i} / 2"), format!("{i} / 2 * 2")])
        } else if has(Role::Count) || has(Role::Bound) {
            let most = if has_starts { 2 } else { 4 };
            (
                Upper::Fixed(most),
                vec![
                    "2".into(),
                    format!("1 + {i} % {most}"),
                    format!("{i} % {}", most + 1),
                    "1".into(),
                    most.to_string(),
                ],
            )
        } else if has(Role::Index) {
            let lead = lead_of(path);
            let outer = self.loops.len().checked_sub(2).map(super::fill::counter);
            // The second puts the diagonal first in each row of two.
            let diagonal = outer.map_or(format!("({i} / 2 + {i} % 2)"), |row| format!("({row} + {i})"));
            let choices = vec![
                format!("{lead} - 1 - {} % {lead}", self.index()),
                format!("{diagonal} % {lead}"),
                format!("vali::whole({}, 1) % {lead}", self.index()),
                "0".into(),
            ];
            (Upper::Index(array), choices)
        } else {
            return (self.data(fact, true), Purpose::Data);
        };
        self.uppers.insert(path.into(), upper);
        (choices, if has(Role::Destination) || has(Role::Source) { Purpose::Peer } else { Purpose::Other })
    }

    fn data(&self, fact: &Fact, is_whole: bool) -> Vec<String> {
        let (i, seed) = (self.index(), self.inputs.len());
        let own = if self.usage.has_mpi() { format!("{seed} + rank") } else { seed.to_string() };
        let mut choices = match is_whole {
            true => vec![
                format!("vali::whole({i}, {own})"),
                format!("vali::whole({i}, {own}) - 9"),
                format!("vali::whole({i}, {own}) % 3"),
            ],
            false => vec![
                format!("vali::positive({i}, {own})"),
                format!("vali::mixed({i}, {own})"),
                format!("vali::positive({i}, {own}) / 8"),
            ],
        };
        choices.extend(["0".into(), format!("1 + {i}"), "1".into(), format!("-1 - {i}")]);
        if !fact.decides.is_empty() {
            choices.push(format!("32 * vali::whole({i}, {own})"));
            let compared = reals(fact).filter(|own| !is_whole || own.abs() < 1e9).take(4);
            choices.extend(compared.map(|own| {
                format!(
                    "{} + {i} % 3 - 1",
                    if is_whole { own.round().to_string() } else { format!("{own:?}") }
                )
            }));
        }
        choices
    }

    fn real(&self, lvalue: &str, fact: &Fact) -> Vec<String> {
        let name = plain_name(lvalue);
        let is_tolerance = ["tol", "eps"].iter().any(|word| name.contains(word));
        let is_upper =
            ["max", "hi", "upper", "end", "right"].iter().any(|word| name.contains(word)) || name == "b";
        // Values that differ tell one argument from another.
        let first = ["0.5", "1.5", "0.75", "2.5", "1.25"][self.inputs.len() % 5];
        let mut own = match (is_tolerance, is_upper) {
            (true, _) => texts(&["1e-3", "0.5", "1e-9", "100.0", "0.0"]),
            (_, true) => texts(&["4.0", "2.0", "0.0", "-1.5", "1.0", "10.0"]),
            _ => texts(&[first, "2.0", "0.0", "-1.5", "1.0", "10.0", "0.125"]),
        };
        own.extend(
            reals(fact).take(6).flat_map(|own| [own, own / 2.0, own * 2.0]).map(|own| format!("{own:?}")),
        );
        if self.usage.has_mpi() {
            own.insert(if fact.decides.is_empty() { 0 } else { own.len() }, format!("{first} + 2 * rank"));
            own.push(format!("{first} - 2 * rank"));
        }
        own
    }

    /// What stands for a string's value. Its characters are at `elements`.
    pub(super) fn text(&mut self, lvalue: &str, path: &str, elements: &str) -> String {
        let facts = [path, elements].map(|own| self.usage.fact(own));
        let compared =
            facts.iter().flat_map(|fact| &fact.literals).filter(|own| own.starts_with('"') && own.is_ascii());
        let codes = integers(facts[1])
            .filter_map(|code| u8::try_from(code).ok().filter(|code| (1..128).contains(code)));
        let mixed = String::from_iter(codes.map(|code| format!("{}x", code.escape_ascii())));
        let mut choices = texts(&["\"alpha 12 Beta\"", "\"\"", "\"3\"", "\"a\"", r#""ab, ab cd\n4.5""#]);
        // Text that a rank is sent only shows if its own was different.
        let at = usize::from(!facts.iter().any(|fact| fact.is_written));
        choices.splice(at..at, self.usage.has_mpi().then(|| "vali::phrase(rank)".into()));
        choices.extend(compared.take(12).cloned().chain([format!("\"x{mixed}\"")]));
        self.knob(lvalue, "const char *", choices, Purpose::Other, path)
    }

    /// What stands for the value of one of MPI's handles.
    pub(super) fn handle(&mut self, lvalue: &str, ty: &CType, path: &str) -> String {
        let choices: &[&str] = match &*ty.name {
            "MPI_Comm" => return "MPI_COMM_WORLD".into(),
            "MPI_Datatype" => &["MPI_INT", "MPI_DOUBLE", "MPI_CHAR"],
            "MPI_Op" => &["MPI_SUM", "MPI_MAX", "MPI_MIN"],
            "MPI_Status" => return "MPI_Status()".into(),
            name => return format!("{}_NULL", name.to_uppercase()),
        };
        self.knob(lvalue, &ty.name, texts(choices), Purpose::Other, path)
    }
}
