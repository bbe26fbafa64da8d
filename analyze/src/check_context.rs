//! What every check reads: the [outlines](crate::outline) of a file's functions, and the results of the
//! analyses that several checks share.

use crate::file_outlines::{FileOutlines, StepRef};
use crate::linear_sum::SumCache;
use crate::rank_taint::RankTaint;
use crate::simulate::Simulation;
use crate::team::Region;

pub struct CheckContext<'a> {
    pub file: &'a FileOutlines<'a>,
    pub rank_taint: RankTaint,
    pub simulation: Simulation,
    sums: SumCache,
}

impl<'a> CheckContext<'a> {
    /// Runs the shared analyses.
    pub fn new(file: &'a FileOutlines<'a>) -> CheckContext<'a> {
        let rank_taint = RankTaint::new(file);
        let simulation = Simulation::new(file, &rank_taint);
        CheckContext { file, rank_taint, simulation, sums: SumCache::default() }
    }

    /// Whether a step is inside a branch or loop that ranks may take differently.
    pub fn is_under_rank_condition(&self, site: StepRef) -> bool {
        self.rank_taint.rank_condition(self.file, site).is_some()
    }

    /// A scope of a function, seen as code that several threads run.
    pub fn region(&self, function: usize, scope: usize) -> Region<'a, '_> {
        let CheckContext { file, rank_taint, sums, .. } = self;
        let outline = &file.outlines[function];
        let site = StepRef { function, step: outline.start(scope) };
        Region { file, rank_taint, sums, outline, site, scope }
    }

    /// The OpenMP directives with one of these words in their names, unless a clause leaves them one thread.
    pub fn regions(&self, words: &[&str]) -> impl Iterator<Item = Region<'a, '_>> {
        self.file
            .directives()
            .filter(|(.., directive)| words.iter().any(|word| directive.is(word)))
            .map(|(site, scope, _)| self.region(site.function, scope))
            .filter(|region| !region.is_serial())
    }
}
