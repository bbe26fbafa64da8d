//! What the threads of an OpenMP construct do for vali: mark how it was run, and exchange their notes.
//!
//! A note packs a variable's latest def and messages into one word, and is never 0. Per team `t` and
//! variable `v`, `__vali_s<t>_<v>` is the note that the team shares. Each thread has `__vali_w<t>_<v>`,
//! a note of its own that it has yet to publish, and `__vali_b<t>_<v>`, the shared one as it last saw it.

use std::collections::BTreeSet;

use vali_model::{Clause, Def, DefId, Directive, Load, VarId};

use super::actions::Actions;
use crate::lower::{Region, Step};
use vali_front::pragma;

type Team = Option<usize>;

fn name(letter: &str, team: Team, variable: VarId) -> String {
    format!("{letter}{}_{variable}", team.map_or(0, |team| team + 1))
}

impl<'a> Actions<'a> {
    fn region(&self, index: usize) -> &'a Region {
        &self.lowered.regions[index]
    }

    fn word(&mut self, name: &str) -> String {
        self.declare("unsigned long", name, "0")
    }

    /// The variables whose notes a team exchanges. Outside parallel constructs, only tasks have any to give.
    fn exchanged(&self, team: Team) -> BTreeSet<VarId> {
        let regions = self.lowered.regions.iter().enumerate();
        let givers = regions
            .filter(|(index, region)| region.team == team && (region.is_task() || team == Some(*index)));
        givers
            .flat_map(|(_, region)| &region.shared)
            .copied()
            .filter(|variable| self.is_tracked(*variable))
            .collect()
    }

    fn for_each(
        &mut self,
        team: Team,
        variables: &BTreeSet<VarId>,
        text: impl Fn(&mut Self, VarId, [String; 3]) -> String,
    ) -> String {
        let one = |variable: &VarId| {
            let words = ["s", "w", "b"].map(|letter| self.word(&name(letter, team, *variable)));
            text(self, *variable, words)
        };
        variables.iter().map(one).collect()
    }

    /// After a def.
    pub(super) fn note_for_team(&mut self, id: DefId) -> Option<String> {
        let Def { node, variable, .. } = self.lowered.function.defs[id];
        let team = self.lowered.region_of[node].and_then(|region| self.region(region).team);
        if self.lowered.regions.is_empty() || !self.exchanged(team).contains(&variable) {
            return None;
        }
        let def = if self.tracks_def(variable) { id } else { DefId(0) };
        let [.., batch] = self.trackers("", variable).map(|local| local.unwrap_or("0".into()));
        Some(format!("{} = ({def} + 1ul) << 32 | {batch}", self.word(&name("w", team, variable))))
    }

    fn adopt(&mut self, variable: VarId, note: &str) -> String {
        let def = format!("(unsigned)({note} >> 32) - 1");
        let bit = self.layout.bits[variable].map(|bits| bits.of_text(&def)).unwrap_or_default();
        let locals = self.trackers("", variable).into_iter().zip([def, bit, format!("(unsigned){note}")]);
        locals.filter_map(|(local, value)| Some(format!("{} = {value};", local?))).collect()
    }

    /// With `merges`, several threads publish side by side.
    fn publish(&mut self, team: Team, variables: &BTreeSet<VarId>, merges: bool) -> String {
        self.for_each(team, variables, |_, _, [shared, own, seen]| match merges {
            true => format!("if ({own}) __vali_merge(&{shared}, {seen}, {own}), {own} = 0;"),
            false => format!("if ({own}) __atomic_store_n(&{shared}, {seen} = {own}, 0), {own} = 0;"),
        })
    }

    fn acquire(&mut self, team: Team) -> String {
        self.for_each(team, &self.exchanged(team), |actions, variable, [shared, own, seen]| {
            format!(
                "if (!{own} && ({seen} = __atomic_load_n(&{shared}, 0))) {{ {} }}",
                actions.adopt(variable, &seen)
            )
        })
    }

    /// Whether the notes of a `parallel for` can be left to a reduction, which no task may touch.
    fn reduces(&self, index: usize) -> bool {
        let has_tasks =
            self.lowered.regions.iter().any(|region| region.team == Some(index) && region.is_task());
        self.region(index).team == Some(index) && self.counts_iterations(index) && !has_tasks
    }

    fn counts_iterations(&self, index: usize) -> bool {
        self.region(index).loads.contains(&Load::Fewer) && !self.region(index).directive.is("sections")
    }

    /// The statements of one step. `chain` is the local with the function's callers, if it has one, and
    /// `line` goes after a line of vali's own.
    pub fn thread_step(&mut self, index: usize, step: Step, chain: Option<&str>, line: &str) -> String {
        let region = self.region(index);
        let (directive, team, forks) = (&region.directive, region.team, region.team == Some(index));
        let (exchanged, counts) = (self.exchanged(team), self.counts_iterations(index));
        let cells = |actions: &mut Self| format!("{} + {}", actions.cells(), region.cell);
        let counters =
            |actions: &mut Self| ["n", "p"].map(|letter| actions.word(&format!("{letter}{index}")));
        // It is witnessed from inside only where the threads that meet it are not all sure to run it.
        let marks_inside = forks || directive.is("sections") || directive.is("masked");
        let copied = |actions: &mut Self| {
            chain
                .filter(|_| region.is_task())
                .map(|chain| (chain, actions.declare("struct __vali_chain", "y", "{}")))
        };
        let mut text = String::new();
        match step {
            Step::Prepare => {
                if forks {
                    text += &self.for_each(team, &exchanged, |_, _, [shared, own, seen]| {
                        format!("{shared} = {own} = {seen} = 0;")
                    });
                } else if region.is_task() {
                    text += &self.publish(team, &exchanged, false);
                }
                if counts {
                    text += &format!("{} = 0;", counters(self).join(" = "));
                } else if !region.loads.is_empty() && !marks_inside {
                    text += &format!("__vali_teamed({});", cells(self));
                }
                text.extend(copied(self).map(|(chain, copy)| format!("__vali_pack(&{copy}, {chain});")));
            }
            Step::Enter => {
                text.extend(copied(self).map(|(chain, copy)| format!("{chain} = __vali_unpack(&{copy});")));
                if counts {
                    let [pieces, threads] = counters(self);
                    text += &match forks {
                        true if self.copy.is_some() => {
                            format!("{pieces}++; {threads} = __vali_same_team_size();")
                        }
                        true => format!("if (!{pieces}++) {threads} = __vali_forked({});", cells(self)),
                        false => format!("{pieces}++;"),
                    };
                } else if marks_inside {
                    let (cells, mark) = (cells(self), if forks { "forked" } else { "teamed" });
                    text += &format!("__vali_{mark}({cells});");
                    if directive.is("sections") {
                        text += &format!("__vali_loaded({cells}, {}, __vali_threads());", region.sections);
                    }
                }
                if region.is_task() && directive.has("depend") {
                    text += &self.acquire(team);
                }
            }
            Step::Leave if region.is_task() => {
                text += &self.publish(team, &(&exchanged & &region.shared), directive.is("taskloop"));
            }
            Step::Leave if forks && !self.reduces(index) => text += &self.publish(team, &exchanged, true),
            Step::Leave => {}
            Step::Finish => {
                if counts {
                    let ([pieces, threads], cells) = (counters(self), cells(self));
                    if forks && self.copy.is_some() {
                        text += &format!("__vali_joined({cells}, {threads});");
                    }
                    let is_default = !directive.has("if") && !directive.has("num_threads");
                    let idle = if is_default { "__vali_default_team()" } else { "0" };
                    text += &match forks {
                        true => format!("__vali_loaded({cells}, {pieces}, {pieces} ? {threads} : {idle});"),
                        false => format!("__vali_share({cells}, {pieces});"),
                    };
                }
                if forks {
                    text += &self.join(index, &exchanged);
                } else if region.has_barrier() && team.is_some() && !exchanged.is_empty() {
                    // The second barrier keeps a quick thread's next notes from a slow one.
                    let barrier = format!("\n#pragma omp barrier{line}");
                    text += &format!(
                        "{}{barrier}{}{barrier}",
                        self.publish(team, &exchanged, true),
                        self.acquire(team)
                    );
                } else if region.awaits_tasks() {
                    text += &self.acquire(team);
                }
            }
        }
        text
    }

    /// What a team defined is a def of the thread that started it.
    fn join(&mut self, index: usize, exchanged: &BTreeSet<VarId>) -> String {
        let outer = self.region(index).parent.and_then(|parent| self.region(parent).team);
        let outers = self.exchanged(outer);
        self.for_each(
            Some(index),
            &(exchanged & &self.region(index).shared),
            |actions, variable, [shared, own, _]| {
                let onward = outers
                    .contains(&variable)
                    .then(|| format!("{} = {own};", actions.word(&name("w", outer, variable))));
                format!(
                    "if ({own} || ({own} = {shared})) {{ {}{} }}",
                    actions.adopt(variable, &own),
                    onward.unwrap_or_default()
                )
            },
        )
    }

    /// The directive of construct `index`, with clauses for the `locals` that probes need inside it.
    pub fn directive(&self, index: usize, written: Directive, locals: &BTreeSet<String>) -> String {
        let (region, mut directive) = (self.region(index), written);
        if region.team != Some(index) && !region.is_task() {
            return pragma::spell(&directive);
        }
        let prefix = |letter: &str| format!("__vali_{letter}{}_", region.team.map_or(0, |team| team + 1));
        let clause_of = |local: &String| match local.strip_prefix("__vali_") {
            _ if local.starts_with(&prefix("s")) => ("shared", ""),
            _ if local.starts_with(&prefix("w")) && self.reduces(index) => ("reduction", "max:"),
            Some(rest) if rest == format!("n{index}") => ("reduction", "+:"),
            Some(rest) if rest == format!("p{index}") => ("reduction", "max:"),
            _ => ("firstprivate", ""),
        };
        for kind in [("shared", ""), ("firstprivate", ""), ("reduction", "+:"), ("reduction", "max:")] {
            let own = locals.iter().filter(|local| clause_of(local) == kind).map(String::as_str);
            let unit = (kind.0 == "shared" && directive.has("default")).then_some("__vali_u, __vali_missing");
            let names = Vec::from_iter(own.chain(unit)).join(", ");
            if !names.is_empty() {
                directive
                    .clauses
                    .push(Clause { name: kind.0.into(), argument: Some(format!("{}{names}", kind.1)) });
            }
        }
        pragma::spell(&directive)
    }
}
