//! The checks, each of which notes facts about one subject.
//!
//! They err towards silence: what depends on code out of sight, or on data, is no fact.

mod arguments;
mod collectives;
mod context;
mod exchanges;
mod handles;
mod lifecycle;
mod locks;
mod nesting;
mod phases;
mod races;
mod rank_counts;
mod requests;
mod scoping;
mod tasks;
mod thread_level;
mod thread_numbers;

use crate::facts::Facts;
use crate::file_outlines::{Site, Unit};
use crate::rank_taint::Dependence;
use crate::simulate::Rehearsal;
use crate::subscripts::Sums;
use crate::team::Region;

/// `context` comes first, since others read its facts.
const CHECKS: [fn(&Study, &mut Facts); 16] = [
    context::check,
    exchanges::check,
    collectives::check,
    arguments::check,
    rank_counts::check,
    requests::check,
    handles::check,
    lifecycle::check,
    thread_level::check,
    races::check,
    phases::check,
    scoping::check,
    nesting::check,
    thread_numbers::check,
    locks::check,
    tasks::check,
];

/// What the checks read.
pub struct Study<'a> {
    pub unit: &'a Unit<'a>,
    pub dependence: Dependence,
    rehearsal: Rehearsal,
    sums: Sums,
}

impl<'a> Study<'a> {
    pub fn new(unit: &'a Unit<'a>) -> Study<'a> {
        let dependence = Dependence::new(unit);
        Study { unit, rehearsal: Rehearsal::new(unit, &dependence), dependence, sums: Sums::default() }
    }

    pub fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        CHECKS.iter().for_each(|check| check(self, &mut facts));
        facts
    }

    fn region(&self, function: usize, scope: usize) -> Region<'a, '_> {
        let Study { unit, dependence, sums, .. } = self;
        let outline = &unit.outlines[function];
        Region { unit, dependence, sums, outline, site: Site { function, step: outline.start(scope) }, scope }
    }

    /// The constructs with one of these words in their names, unless they have only one thread.
    fn regions(&self, words: &[&str]) -> impl Iterator<Item = Region<'a, '_>> {
        let chosen = self.unit.directives().filter(|(.., own)| words.iter().any(|word| own.is(word)));
        chosen.map(|(site, scope, _)| self.region(site.function, scope)).filter(|region| !region.is_serial())
    }
}
