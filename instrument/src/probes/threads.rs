//! Writes what the threads of an OpenMP construct do for vali. They set the cells of its [`Load`]s, such as
//! "fewer iterations than threads". They also exchange the latest defs of shared variables, at the points
//! where OpenMP makes them synchronise anyway.
//!
//! A def travels as a *note*: a 64-bit number with the def's number plus 1 in its upper half, and the def's
//! batch of MPI receives (see `code`) in its lower half. So 0 means no note. [`NoteLocals`] has the locals
//! that hold notes.

use std::collections::BTreeSet;

use vali_front::pragma;
use vali_model::{Clause, Def, DefId, Directive, Load, VarId};

use super::code::ProbeCode;
use crate::ir::Region;

/// The index of a parallel construct. `None` stands for the team of whoever calls the function.
type Team = Option<usize>;

/// The locals that hold the notes of one variable `v` in one team `t`.
struct NoteLocals {
    /// `__vali_s<t>_<v>`: the note that the team shares.
    shared: String,
    /// `__vali_w<t>_<v>`: a thread's note that it has yet to publish.
    pending: String,
    /// `__vali_b<t>_<v>`: the shared note as the thread last saw it.
    seen: String,
}

/// How the names of a team's locals start, after `__vali_`. `letter` is one of those in [`NoteLocals`].
fn note_prefix(letter: &str, team: Team) -> String {
    format!("{letter}{}_", team.map_or(0, |team| team + 1))
}

impl<'a> ProbeCode<'a> {
    fn region(&self, index: usize) -> &'a Region {
        &self.lowered.regions[index]
    }

    fn note_local(&mut self, letter: &str, team: Team, variable: VarId) -> String {
        self.declare("unsigned long", &format!("{}{variable}", note_prefix(letter, team)), "0")
    }

    /// Whether construct `index` starts a team of its own.
    fn forks(&self, index: usize) -> bool {
        self.region(index).team == Some(index)
    }

    /// The variables whose notes a team exchanges. Outside parallel constructs, only tasks have any to give.
    fn exchanged(&self, team: Team) -> BTreeSet<VarId> {
        let regions = self.lowered.regions.iter().enumerate();
        let publishers = regions
            .filter(|(index, region)| region.team == team && (region.is_task() || team == Some(*index)));
        publishers
            .flat_map(|(_, region)| &region.shared)
            .copied()
            .filter(|variable| self.is_tracked(*variable))
            .collect()
    }

    /// Joins the statements that `text` gives for each of `variables`.
    fn per_variable(
        &mut self,
        team: Team,
        variables: &BTreeSet<VarId>,
        text: impl Fn(&mut Self, VarId, NoteLocals) -> String,
    ) -> String {
        let mut statements = String::new();
        for &variable in variables {
            let [shared, pending, seen] =
                ["s", "w", "b"].map(|letter| self.note_local(letter, team, variable));
            statements += &text(self, variable, NoteLocals { shared, pending, seen });
        }
        statements
    }

    /// The step that makes a def the thread's pending note, if its team exchanges that variable.
    pub(super) fn note_def_for_team(&mut self, id: DefId) -> Option<String> {
        let Def { node, variable, .. } = self.lowered.function.defs[id];
        let team = self.lowered.region_of[node].and_then(|region| self.region(region).team);
        if self.lowered.regions.is_empty() || !self.exchanged(team).contains(&variable) {
            return None;
        }
        let def = if self.tracks_def(variable) { id } else { DefId(0) };
        let [.., batch] = self.trackers("", variable).map(|local| local.unwrap_or("0".into()));
        Some(format!("{} = ({def} + 1ul) << 32 | {batch}", self.note_local("w", team, variable)))
    }

    /// The statements that make the def in `note` this thread's latest.
    fn adopt(&mut self, variable: VarId, note: &str) -> String {
        let def = format!("(unsigned)({note} >> 32) - 1");
        let bit = self.plan.bits[variable].map(|bits| bits.of_text(&def)).unwrap_or_default();
        let locals = self.trackers("", variable).into_iter().zip([def, bit, format!("(unsigned){note}")]);
        locals.filter_map(|(local, value)| Some(format!("{} = {value};", local?))).collect()
    }

    /// The statements that hand a thread's pending notes to its team. With `merges`, several threads may do
    /// so at once.
    fn publish(&mut self, team: Team, variables: &BTreeSet<VarId>, merges: bool) -> String {
        self.per_variable(team, variables, |_, _, NoteLocals { shared, pending, seen }| {
            if merges {
                format!("if ({pending}) __vali_merge(&{shared}, {seen}, {pending}), {pending} = 0;")
            } else {
                format!("if ({pending}) __atomic_store_n(&{shared}, {seen} = {pending}, 0), {pending} = 0;")
            }
        })
    }

    /// The statements that adopt the team's notes, for the variables of which the thread has none pending.
    fn acquire(&mut self, team: Team) -> String {
        self.per_variable(
            team,
            &self.exchanged(team),
            |code, variable, NoteLocals { shared, pending, seen }| {
                format!(
                    "if (!{pending} && ({seen} = __atomic_load_n(&{shared}, 0))) {{ {} }}",
                    code.adopt(variable, &seen)
                )
            },
        )
    }

    /// Whether the notes of a `parallel for` can be left to a `max` reduction. That needs a team without
    /// tasks, since no task may touch a reduction's variable.
    fn reduces_notes(&self, index: usize) -> bool {
        let has_tasks =
            self.lowered.regions.iter().any(|region| region.team == Some(index) && region.is_task());
        self.forks(index) && self.counts_iterations(index) && !has_tasks
    }

    /// Whether it is a loop whose loads compare the number of its iterations with that of its threads.
    fn counts_iterations(&self, index: usize) -> bool {
        self.region(index).loads.contains(&Load::Fewer) && !self.region(index).directive.is("sections")
    }

    /// The locals that count the iterations and the threads of such a loop.
    fn counters(&mut self, index: usize) -> [String; 2] {
        ["n", "p"].map(|letter| self.declare("unsigned long", &format!("{letter}{index}"), "0"))
    }

    /// A C expression for the first of the cells of a construct's loads.
    fn load_cells(&mut self, index: usize) -> String {
        format!("{} + {}", self.cells(), self.region(index).cell)
    }

    /// Whether a construct's loads must be recorded inside it, since the code ahead of it runs in another
    /// team, or can't tell that any thread will run the body.
    fn records_loads_inside(&self, index: usize) -> bool {
        let directive = &self.region(index).directive;
        self.forks(index) || directive.is("sections") || directive.is("masked")
    }

    /// The local in which a task takes a copy of its function's callers along.
    fn copied_callers(&mut self) -> String {
        self.declare("struct __vali_chain", "y", "{}")
    }

    /// The statements ahead of construct `index`. For a task that needs them, `callers` is the local with the
    /// function's callers.
    pub fn prepare_construct(&mut self, index: usize, callers: Option<&str>) -> String {
        let region = self.region(index);
        let exchanged = self.exchanged(region.team);
        let mut text = String::new();
        if self.forks(index) {
            text +=
                &self.per_variable(region.team, &exchanged, |_, _, NoteLocals { shared, pending, seen }| {
                    format!("{shared} = {pending} = {seen} = 0;")
                });
        } else if region.is_task() {
            text += &self.publish(region.team, &exchanged, false);
        }
        if self.counts_iterations(index) {
            text += &format!("{} = 0;", self.counters(index).join(" = "));
        } else if !region.loads.is_empty() && !self.records_loads_inside(index) {
            text += &format!("__vali_teamed({});", self.load_cells(index));
        }
        if let Some(callers) = callers {
            text += &format!("__vali_pack(&{}, {callers});", self.copied_callers());
        }
        text
    }

    /// The statements at the start of its body, of an iteration or of a section.
    pub fn enter_construct(&mut self, index: usize, callers: Option<&str>) -> String {
        let region = self.region(index);
        let mut text = String::new();
        if let Some(callers) = callers {
            text += &format!("{callers} = __vali_unpack(&{});", self.copied_callers());
        }
        if self.counts_iterations(index) {
            let [iterations, threads] = self.counters(index);
            text += &if !self.forks(index) {
                format!("{iterations}++;")
            } else if self.fast_path.is_some() {
                // A fast path must stay free of branches, so its cells are set after the loop.
                format!("{iterations}++; {threads} = __vali_same_team_size();")
            } else {
                format!("if (!{iterations}++) {threads} = __vali_forked({});", self.load_cells(index))
            };
        } else if self.records_loads_inside(index) {
            let cells = self.load_cells(index);
            let helper = if self.forks(index) { "forked" } else { "teamed" };
            text += &format!("__vali_{helper}({cells});");
            if region.directive.is("sections") {
                text += &format!("__vali_loaded({cells}, {}, __vali_threads());", region.sections);
            }
        }
        if region.is_task() && region.directive.has("depend") {
            text += &self.acquire(region.team);
        }
        text
    }

    /// The statements at the end of its body, of an iteration or of a section.
    pub fn leave_construct(&mut self, index: usize) -> String {
        let region = self.region(index);
        let exchanged = self.exchanged(region.team);
        if region.is_task() {
            self.publish(region.team, &(&exchanged & &region.shared), region.directive.is("taskloop"))
        } else if self.forks(index) && !self.reduces_notes(index) {
            self.publish(region.team, &exchanged, true)
        } else {
            String::new()
        }
    }

    /// The statements after construct `index`. `line_marker` goes after each added pragma.
    pub fn finish_construct(&mut self, index: usize, line_marker: &str) -> String {
        let Region { directive, team, .. } = self.region(index);
        let exchanged = self.exchanged(*team);
        let mut text =
            if self.counts_iterations(index) { self.record_loop_loads(index) } else { String::new() };
        if self.forks(index) {
            text += &self.join(index, &exchanged);
        } else if directive.has_barrier() && team.is_some() && !exchanged.is_empty() {
            // The second barrier keeps a quick thread from publishing new notes before a slow one has read
            // these.
            let barrier = format!("\n#pragma omp barrier{line_marker}");
            text += &self.publish(*team, &exchanged, true);
            text += &format!("{barrier}{}{barrier}", self.acquire(*team));
        } else if directive.awaits_tasks() {
            text += &self.acquire(*team);
        }
        text
    }

    /// The statements that compare a finished loop's iterations with its threads.
    fn record_loop_loads(&mut self, index: usize) -> String {
        let [iterations, threads] = self.counters(index);
        let cells = self.load_cells(index);
        if !self.forks(index) {
            return format!("__vali_share({cells}, {iterations});");
        }
        let mut text = String::new();
        if self.fast_path.is_some() {
            text += &format!("__vali_joined({cells}, {threads});");
        }
        // With no iteration, no thread has told the team's size. It is known only if no clause changes it.
        let directive = &self.region(index).directive;
        let has_default_team = !directive.has("if") && !directive.has("num_threads");
        let idle_team = if has_default_team { "__vali_default_team()" } else { "0" };
        text + &format!("__vali_loaded({cells}, {iterations}, {iterations} ? {threads} : {idle_team});")
    }

    /// The statements after a parallel construct. They make the team's defs those of the thread that started
    /// it, and pending notes for that thread's own team.
    fn join(&mut self, index: usize, exchanged: &BTreeSet<VarId>) -> String {
        let outer_team = self.region(index).parent.and_then(|parent| self.region(parent).team);
        let exchanged_outside = self.exchanged(outer_team);
        let variables = exchanged & &self.region(index).shared;
        self.per_variable(Some(index), &variables, |code, variable, NoteLocals { shared, pending, .. }| {
            let mut statements = code.adopt(variable, &pending);
            if exchanged_outside.contains(&variable) {
                statements += &format!("{} = {pending};", code.note_local("w", outer_team, variable));
            }
            format!("if ({pending} || ({pending} = {shared})) {{ {statements} }}")
        })
    }

    /// The pragma of construct `index`, with clauses for the `locals` that probes need inside it. Each thread
    /// or task gets copies of them, except for the shared notes and for the counters that are reduced.
    pub fn directive(&self, index: usize, mut directive: Directive, locals: &BTreeSet<String>) -> String {
        // Each is the name of a clause, and what precedes its list.
        const SHARED: (&str, &str) = ("shared", "");
        const COPIED: (&str, &str) = ("firstprivate", "");
        const SUM: (&str, &str) = ("reduction", "+:");
        const MAXIMUM: (&str, &str) = ("reduction", "max:");

        let region = self.region(index);
        if !self.forks(index) && !region.is_task() {
            return pragma::spell(&directive);
        }
        let clause_of = |local: &str| match local.strip_prefix("__vali_").unwrap_or(local) {
            name if name.starts_with(&note_prefix("s", region.team)) => SHARED,
            name if name.starts_with(&note_prefix("w", region.team)) && self.reduces_notes(index) => MAXIMUM,
            name if name == format!("n{index}") => SUM,
            name if name == format!("p{index}") => MAXIMUM,
            _ => COPIED,
        };
        for clause @ (name, operator) in [SHARED, COPIED, SUM, MAXIMUM] {
            let mut list: Vec<&str> =
                locals.iter().map(String::as_str).filter(|local| clause_of(local) == clause).collect();
            // A `default` clause would apply to the unit's globals too.
            if clause == SHARED && directive.has("default") {
                list.extend(["__vali_u", "__vali_missing"]);
            }
            if !list.is_empty() {
                let argument = Some(format!("{operator}{}", list.join(", ")));
                directive.clauses.push(Clause { name: name.into(), argument });
            }
        }
        pragma::spell(&directive)
    }
}
