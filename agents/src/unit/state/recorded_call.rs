//! Turns the snapshots of one call into all that its test needs: the file of state, the results, and the arguments.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::memory::{Communicator, Message, Services, Snapshot};
use super::needs::{Needs, Visibility};
use super::results::Numbers;
use super::set_up::SetUp;
use super::types::{Instance, Passing, ProgramTypes, Shape, TypeId};
use super::value::{Key, Value, bytes_word};
use super::variation::Variation;
use super::walk::{Keep, Moment, Shared, Walker};
use crate::unit::cxx::is_keyword;

/// The version of a file of state.
const FORMAT: u32 = 1;
/// A call whose file of state would be longer gets no test.
pub const MAX_STATE_BYTES: usize = 256 << 10;
/// A longer state is used only for what one with made-up arrays misses.
const MAX_SMALL_BYTES: usize = 32 << 10;
/// A variation only adds to the real call, and so is worth less room.
const MAX_VARIED_BYTES: usize = 96 << 10;
/// A call that uses no more fields than this works on little more than an array and its length.
const MAX_PLAIN_FIELDS: usize = 4;
const MAX_WALKS: usize = 10;
/// The names that a test has for its own variables.
const RESERVED: [&str; 8] = ["state", "result", "object", "rank", "size", "team", "threads", "unbuffered"];

/// An argument of the call, or the object of a member function.
#[derive(Clone, Debug)]
pub struct Argument {
    /// The name of its variable in the test, and of its entry in the file of state.
    pub name: String,
    /// See [`super::types::Parameter::spelling`].
    pub spelling: Option<String>,
    pub passing: Passing,
    pub is_object: bool,
    /// It refers to something that another argument owns, so it must be loaded after that one.
    pub is_alias: bool,
}

#[derive(Clone, Debug)]
pub struct RecordedResult {
    /// Its number in the file of state.
    pub number: usize,
    pub path: String,
    /// What each rank that makes the call has written.
    pub by_rank: Vec<Numbers>,
}

#[derive(Clone, Debug)]
pub struct RecordedCall {
    /// The function's name with its template's arguments, without and with its scope.
    pub name: String,
    pub qualified_name: Option<String>,
    pub arguments: Vec<Argument>,
    pub has_result: bool,
    pub services: Services,
    /// How many ranks its test runs on. It is 0 if the call needs no MPI.
    pub ranks: u32,
    /// If only one of several ranks makes the call, this is that rank. The others play its messages.
    pub lone_rank: Option<u32>,
    /// The senders that the wildcards of the lone rank have taken.
    pub wildcard_senders: Vec<u32>,
    /// The start of the file of state, and then the part of each rank that has one.
    head: String,
    parts: BTreeMap<u32, String>,
    pub results: Vec<RecordedResult>,
    pub needs: Needs,
    /// See [`Shared::lacks`].
    pub lacks: BTreeSet<String>,
    /// It is of a plain function, and uses little more than numbers and arrays, which vali can make up as well.
    pub is_plain: bool,
    /// How its values differ from the real ones, if they do. Its `results` then say only where the call writes.
    pub variation: Option<Variation>,
    /// The statements that make its arguments. With them, the file of state has no values from before the call.
    pub set_up: Option<SetUp>,
}

/// Why a call has no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrecordable {
    TooLarge,
    /// Not all ranks make the call, and its communication can't be played by others.
    OneSided,
    /// Its arguments can't be told apart, as those of a parameter pack can't.
    Arguments,
}

/// Where a walk starts.
struct Root {
    keyword: &'static str,
    name: String,
    address: u64,
    ty: TypeId,
    /// `address` is that of what the root refers to, and not that of the root itself.
    is_reference: bool,
}

/// One call of an instance, on the ranks that take part in its test.
pub struct CallSnapshots<'a> {
    pub types: &'a ProgramTypes,
    pub visibility: Visibility<'a>,
    pub instance: &'a Instance,
    pub is_constructor: bool,
    pub by_rank: BTreeMap<u32, Snapshot>,
    /// How many ranks the run had.
    pub job_size: u32,
    pub set_up: Option<SetUp>,
}

impl RecordedCall {
    /// The file of state. It has only the names of `results`, and `outputs` has each rank's pattern of its output.
    pub fn text(&self, results: &[&RecordedResult], outputs: &[String]) -> String {
        let mut text = self.head.clone();
        for result in results {
            let _ = writeln!(text, "result {} {}", result.number, result.path);
        }
        for (rank, part) in &self.parts {
            let _ = write!(text, "\nrank {rank}\n{part}");
            for line in outputs.get(*rank as usize).into_iter().flat_map(|output| output.lines()) {
                let _ = writeln!(text, "output {}", bytes_word(line.as_bytes()));
            }
        }
        text
    }

    pub fn is_large(&self) -> bool {
        self.length() > MAX_SMALL_BYTES
    }

    pub fn length(&self) -> usize {
        self.parts.values().map(String::len).sum()
    }
}

/// An entry of a file of state: its keyword, its name and its value.
type Entry = (&'static str, String, Value);

/// The entry with the ticks from each reading of the clock to the next. It is empty if there are no readings.
fn clock_entry(readings: &[i64]) -> String {
    let steps = readings.iter().zip([0].iter().chain(readings)).map(|(reading, earlier)| reading - earlier);
    let items = Vec::from_iter((0..).map(Key::Index).zip(steps.map(|step| Value::word(step.to_string()))));
    if items.is_empty() { String::new() } else { Value::list("[", items).entry("clock") }
}

/// The lines for the values that `rank` has before the call.
fn lines_before(entries: &[Entry], rank: u32, variation: Option<Variation>) -> String {
    let line = |(keyword, name, value): &Entry| {
        let varied = variation.map(|variation| variation.of(value, name, rank));
        varied.as_ref().unwrap_or(value).entry(&format!("{keyword} {name}"))
    };
    entries.iter().map(line).collect()
}

/// Whether the name of a result says that it counts memory. Such a count may include MPI's handles, whose sizes differ
/// between MPIs.
fn counts_memory(path: &str) -> bool {
    let name = path.rsplit('.').next().unwrap_or(path).to_lowercase();
    !name.ends_with(']') && ["alloc", "memory", "bytes"].iter().any(|word| name.contains(word))
}

/// The start of a file of state.
fn head(ranks: u32, shared: &Shared) -> String {
    let mut head = format!("vali-state {FORMAT}\nranks {}\n", ranks.max(1));
    let list = |numbers: &[u64]| numbers.iter().map(|number| format!(" {number}")).collect::<String>();
    for Communicator { members, grid } in &shared.communicators {
        let _ = writeln!(
            head,
            "communicator {}{} {}{}",
            members.len(),
            list(members),
            grid.len() / 2,
            list(grid)
        );
    }
    for datatype in &shared.datatypes {
        let _ = writeln!(head, "datatype {datatype}");
    }
    head
}

/// The lines for the messages of a lone rank. It is `None` if one of them has a datatype of the program's own.
fn message_lines(snapshot: &Snapshot, messages: &[Message]) -> Option<String> {
    let line = |message: &Message| {
        let Message { peer, tag, count, .. } = message;
        let verb = if message.is_sent { "sends" } else { "receives" };
        let datatype = snapshot.predefined_handles.get(&message.datatype)?;
        Some(format!("{verb} {peer} {tag} {count} {datatype} {}\n", bytes_word(&message.bytes)))
    };
    messages.iter().map(line).collect()
}

impl CallSnapshots<'_> {
    fn arguments(&self) -> Vec<Argument> {
        let globals = BTreeSet::from_iter(self.types.globals.values().map(|global| &*global.name));
        let argument = |(position, parameter): (usize, &super::types::Parameter)| {
            let is_object = parameter.name.as_deref() == Some("this");
            let mut name = parameter.name.clone().unwrap_or_else(|| format!("argument{position}"));
            let is_function = self.instance.name.split('<').next() == Some(&name);
            if is_object {
                name = "object".into();
            } else if RESERVED.contains(&&*name)
                || is_keyword(&name)
                || globals.contains(&*name)
                || is_function
            {
                name += "_";
            }
            Argument {
                name,
                spelling: parameter.spelling.clone(),
                passing: parameter.passing,
                is_object,
                is_alias: false,
            }
        };
        self.instance.parameters.iter().enumerate().map(argument).collect()
    }

    fn roots(&self, snapshot: &Snapshot, arguments: &[Argument], moment: Moment) -> Vec<Root> {
        let mut roots = Vec::new();
        let given = arguments.iter().zip(&self.instance.parameters).zip(&snapshot.arguments);
        for ((argument, parameter), (address, _)) in given {
            let root = |name: &str, ty, is_reference| Root {
                keyword: "argument",
                name: name.into(),
                address: *address,
                ty,
                is_reference,
            };
            match self.types.types[parameter.ty].shape {
                Shape::Pointer { target, .. } if argument.is_object && self.is_constructor => {
                    roots.extend(
                        (moment == Moment::After)
                            .then(|| Root { keyword: "result", ..root("result", target, false) }),
                    );
                }
                Shape::Pointer { target, .. } if argument.passing != Passing::Value => {
                    roots.push(root(&argument.name, target, true))
                }
                _ => roots.push(root(&argument.name, parameter.ty, false)),
            }
        }
        if let Some((address, ty)) =
            snapshot.result.zip(self.instance.result).filter(|_| moment == Moment::After)
        {
            // What the call returns comes first, so that it owns what it shares with the arguments.
            roots.insert(
                0,
                Root { keyword: "result", name: "result".into(), address, ty, is_reference: false },
            );
        }
        roots
    }

    /// One walk, from the globals and then from `roots`.
    fn walk(&self, walker: &mut Walker, roots: &[Root], moment: Moment) -> Vec<Entry> {
        let is_before = moment == Moment::Before;
        let placeholder = || is_before.then(|| Value::word("_"));
        let mut entries = Vec::new();
        walker.start_walk();
        for (address, global) in &self.types.globals {
            let range = *address..address + self.types.types[global.ty].size;
            let is_pointed_to = !walker.ownership.targets_in(range.clone()).is_empty();
            let is_needed = is_pointed_to || walker.is_used(range.clone());
            let Some(global) = is_needed.then(|| self.visibility.global(self.types, global)).flatten() else {
                continue;
            };
            // An export costs an access file, which a variable that has never changed is not worth.
            if global.export.is_some() && !is_pointed_to && walker.is_as_at_start(range) {
                continue;
            }
            let value = walker.within(&global.name, |walker| walker.value(*address, global.ty, Keep::Used));
            entries.extend(value.or_else(placeholder).map(|value| ("global", global.name.clone(), value)));
            walker.shared.needs.add_global(global);
        }
        for root in roots {
            let keep = match root.keyword {
                "argument" if is_before => Keep::Whole,
                "argument" => Keep::Targets,
                _ if self.is_constructor => Keep::Used,
                _ => Keep::Whole,
            };
            let value = walker.within(&root.name, |walker| match root.is_reference {
                true => walker.pointer(root.address, Some(root.ty), true, keep),
                false => walker.value(root.address, root.ty, keep),
            });
            entries.extend(value.or_else(placeholder).map(|value| (root.keyword, root.name.clone(), value)));
        }
        entries
    }

    /// One rank's entries for one moment, and its results.
    fn part(
        &self,
        snapshot: &Snapshot,
        arguments: &mut [Argument],
        moment: Moment,
        shared: &mut Shared,
    ) -> Result<(Vec<Entry>, BTreeMap<usize, Numbers>), Unrecordable> {
        let roots = self.roots(snapshot, arguments, moment);
        let mut walker = Walker::new(self.types, self.visibility, snapshot, moment, shared);
        let mut entries = Vec::new();
        for _ in 0..MAX_WALKS {
            entries = self.walk(&mut walker, &roots, moment);
            if walker.is_too_large {
                return Err(Unrecordable::TooLarge);
            }
            if walker.ownership.end_walk() {
                break;
            }
        }
        for (_, name, value) in &entries {
            let argument =
                arguments.iter_mut().find(|argument| argument.name == *name && value.word.starts_with('*'));
            argument.into_iter().for_each(|argument| argument.is_alias = true);
        }
        Ok((entries, walker.results))
    }

    /// An argument that is passed by value may not be in memory yet when the function begins. So both images get the
    /// bytes that it had at the start of the body.
    fn put_arguments_in_images(&mut self) {
        for snapshot in self.by_rank.values_mut() {
            for (parameter, (address, bytes)) in self.instance.parameters.iter().zip(&snapshot.arguments) {
                let size = self.types.types[parameter.ty].size as usize;
                if let Some(bytes) = bytes.as_ref().filter(|_| parameter.passing == Passing::Value) {
                    snapshot.before.overwrite(*address, &bytes[..size.min(bytes.len())]);
                    snapshot.after.overwrite(*address, &bytes[..size.min(bytes.len())]);
                }
            }
        }
    }

    /// The static variables that the call has read, and that no test can set.
    fn hidden_globals(&self) -> impl Iterator<Item = String> {
        let hidden = self.types.globals.iter().filter(|(address, global)| {
            let ty = &self.types.types[global.ty];
            let is_read = |snapshot: &Snapshot| snapshot.accesses.has_read(**address..*address + ty.size);
            let is_data = !global.is_const && !matches!(ty.shape, Shape::Untouchable);
            is_data
                && self.by_rank.values().any(is_read)
                && self.visibility.global(self.types, global).is_none()
        });
        hidden.map(|(_, global)| format!("the static variable `{}`", global.name))
    }

    /// The entries that give no value, for each global that the set-up or the call changes. The test restores those.
    fn restored_globals(&self, after: &[Entry]) -> Vec<Entry> {
        let of_call = after.iter().filter(|(keyword, ..)| *keyword == "global").map(|(_, name, _)| name);
        let names =
            BTreeSet::from_iter(self.set_up.iter().flat_map(|set_up| &set_up.changed_globals).chain(of_call));
        names.into_iter().map(|name| ("global", name.clone(), Value::word("_"))).collect()
    }

    /// The call as it was and its variations, as far as they are small enough.
    pub fn into_calls(mut self) -> Result<Vec<RecordedCall>, Unrecordable> {
        if self.by_rank.values().any(|snapshot| snapshot.arguments.len() != self.instance.parameters.len()) {
            return Err(Unrecordable::Arguments);
        }
        self.put_arguments_in_images();
        let any = |has: fn(&Services) -> bool| self.by_rank.values().any(|snapshot| has(&snapshot.services));
        let services = Services {
            started_mpi: any(|used| used.started_mpi),
            other_ranks: any(|used| used.other_ranks)
                || self.set_up.as_ref().is_some_and(|set_up| set_up.calls_mpi),
            clock: any(|used| used.clock),
        };
        let ranks = if services.other_ranks { self.job_size } else { services.started_mpi.into() };
        let lone = self.by_rank.first_key_value().filter(|_| self.by_rank.len() < ranks as usize);

        let mut arguments = self.arguments();
        let mut shared = Shared { lacks: self.hidden_globals().collect(), ..Shared::default() };
        self.set_up.iter().for_each(|set_up| shared.needs.add(&set_up.needs));
        let mut by_rank = Vec::new();
        let mut written = Vec::new();
        for (rank, snapshot) in &self.by_rank {
            let before = self
                .set_up
                .is_none()
                .then(|| self.part(snapshot, &mut arguments, Moment::Before, &mut shared));
            let before = before.transpose()?.map(|(entries, _)| entries);
            let (after, results) = self.part(snapshot, &mut arguments, Moment::After, &mut shared)?;
            let before = before.unwrap_or_else(|| self.restored_globals(&after));
            let shapes = after.iter().map(|(_, name, shape)| shape.entry(&format!("after {name}")));
            let rest = clock_entry(&snapshot.clock_readings) + &String::from_iter(shapes);
            by_rank.push((if ranks > 1 { *rank } else { 0 }, before, rest));
            written.push(results);
        }
        let parts_with = |variation| {
            let part = |(rank, before, rest): &(u32, Vec<Entry>, String)| {
                (*rank, lines_before(before, *rank, variation) + rest)
            };
            BTreeMap::from_iter(by_rank.iter().map(part))
        };
        let mut parts = parts_with(None);
        let mut wildcard_senders = Vec::new();
        if let Some((rank, snapshot)) = lone {
            let messages = snapshot.messages.as_ref().ok_or(Unrecordable::OneSided)?;
            *parts.entry(*rank).or_default() +=
                &message_lines(snapshot, messages).ok_or(Unrecordable::OneSided)?;
            wildcard_senders
                .extend(messages.iter().filter(|message| message.is_wildcard).map(|message| message.peer));
            parts.extend((0..ranks).filter(|other| other != rank).map(|other| (other, "peer\n".to_owned())));
        }

        let head = head(ranks, &shared);
        let allocates =
            self.by_rank.values().any(|snapshot| snapshot.after.blocks.values().any(|block| block.is_new));
        let is_portable =
            |(_, path): &(usize, String)| !(allocates && services.started_mpi && counts_memory(path));
        let result = |(number, path): (usize, String)| {
            let by_rank =
                || written.iter().map(|results| results.get(&number).cloned().unwrap_or_default()).collect();
            written.iter().any(|results| results.contains_key(&number)).then(|| RecordedResult {
                number,
                path,
                by_rank: by_rank(),
            })
        };
        let has_global_arrays = shared
            .needs
            .globals
            .values()
            .any(|global| !matches!(self.types.types[global.ty].shape, Shape::Number(_)));
        let field_count: usize = shared.needs.records.values().map(BTreeSet::len).sum();
        let is_simple_function =
            !self.instance.name.contains('<') && arguments.iter().all(|argument| !argument.is_object);
        let call = RecordedCall {
            name: self.instance.name.clone(),
            qualified_name: self.instance.qualified_name.clone(),
            arguments,
            has_result: self.is_constructor
                || self.by_rank.values().any(|snapshot| snapshot.result.is_some()),
            services,
            ranks,
            lone_rank: lone.map(|(rank, _)| *rank),
            wildcard_senders,
            head,
            parts,
            results: shared.paths.into_iter().enumerate().filter(is_portable).filter_map(result).collect(),
            is_plain: is_simple_function
                && field_count <= MAX_PLAIN_FIELDS
                && !has_global_arrays
                && lone.is_none(),
            needs: shared.needs,
            lacks: shared.lacks,
            variation: None,
            set_up: self.set_up.clone(),
        };
        let mut calls = Vec::new();
        // The peers of a lone rank expect the real messages.
        for variation in Variation::ALL.into_iter().filter(|_| lone.is_none()) {
            let limit = match variation {
                Variation::MadeUpArrays if call.is_large() => MAX_STATE_BYTES.min(call.length() / 2),
                Variation::Arrays | Variation::AllValues if call.length() <= MAX_STATE_BYTES => {
                    MAX_VARIED_BYTES
                }
                _ => continue,
            };
            let variation = Some(variation);
            let varied = RecordedCall { parts: parts_with(variation), variation, ..call.clone() };
            if varied.parts != call.parts && varied.length() <= limit {
                calls.push(varied);
            }
        }
        calls.extend(Some(call).filter(|call| call.length() <= MAX_STATE_BYTES));
        if calls.is_empty() { Err(Unrecordable::TooLarge) } else { Ok(calls) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_number_is_taken_for_a_count_of_memory() {
        let paths = ["size_malloc", "stats.TotalBytes", "bytes[]", "allocator.size", "members"];
        assert_eq!(paths.map(counts_memory), [true, true, false, false, false]);
    }

    #[test]
    fn a_clock_is_written_as_the_steps_between_its_readings() {
        assert_eq!([clock_entry(&[100, 103, 106, 106]), clock_entry(&[])], ["clock [ 100 2x 3 0 ]\n", ""]);
    }
}
