//! A failed compilation or link. It is no failure of vali: plans and mutants that don't compile are expected,
//! and the compiler's errors say which to drop.

use std::collections::BTreeSet;

use vali_front::diagnostics::{self, Diagnostic, Severity};

/// The outcome of a compiler's run. That the compiler can't be run at all is an `anyhow` error around this.
pub type Built<T> = Result<T, BuildError>;

#[derive(Clone, Debug)]
pub struct BuildError {
    /// The standard error of the compiler or the linker.
    pub stderr: String,
    /// Whether linking failed, rather than compiling.
    pub is_link: bool,
}

impl BuildError {
    fn diagnostics(&self) -> impl Iterator<Item = Diagnostic<'_>> {
        diagnostics::parse(&self.stderr)
    }

    /// The most telling error, without its file and line.
    pub fn summary(&self) -> String {
        let first = |severity| self.diagnostics().find(|diagnostic| diagnostic.severity == severity);
        let error = self
            .diagnostics()
            .find(|diagnostic| diagnostic.undefined_symbol().is_some())
            .or_else(|| first(Severity::LinkError))
            .or_else(|| first(Severity::Error));
        vali_model::excerpt(
            error.map(|error| error.message).or(self.stderr.lines().next()).unwrap_or_default(),
        )
    }

    /// The compiler's first error with its file and line. For a link, it is the summary.
    pub fn summary_with_location(&self) -> String {
        let error = self.diagnostics().find(Diagnostic::is_error).filter(|_| !self.is_link);
        error.map_or_else(|| self.summary(), |error| error.text.into())
    }

    /// The symbols that the link lacks, as the linker spells them.
    pub fn undefined_symbols(&self) -> BTreeSet<&str> {
        self.diagnostics().filter_map(|diagnostic| diagnostic.undefined_symbol()).collect()
    }

    /// Generated code labels its parts with `#line` directives, whose file names are `prefix` and some numbers.
    /// This gives the numbers of each part that has an error: `[2, 5]` for one in `vali-plan-2-5`.
    pub fn failing_labels(&self, prefix: &str) -> BTreeSet<Vec<usize>> {
        let causes = self
            .diagnostics()
            .filter(|diagnostic| matches!(diagnostic.severity, Severity::Error | Severity::Instantiation));
        causes
            .filter_map(|diagnostic| diagnostic.file.split_once(prefix))
            .map(|(_, label)| label.split('-').map_while(|number| number.parse().ok()).collect::<Vec<_>>())
            .filter(|numbers| !numbers.is_empty())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_and_instantiations_blame_their_labels_but_warnings_do_not() {
        let messages = "vali-plan-0:3:1: warning: unused\n\
                        vali-plan-1:9:4:   required from here\n\
                        vali-plan-2-5:1:7: error: no member named 'x'\n\
                        grid.h:4:2: error: no match\n";
        let error = BuildError { stderr: messages.into(), is_link: false };
        assert_eq!(error.failing_labels("vali-plan-"), [vec![1], vec![2, 5]].into());
        assert_eq!(error.summary(), "no member named 'x'");
        assert_eq!(error.summary_with_location(), "vali-plan-2-5:1:7: error: no member named 'x'");
    }

    #[test]
    fn a_failed_link_is_summarized_by_its_cause_and_not_by_its_exit_status() {
        let messages = "/usr/bin/ld: a.o: in function `f':\n\
                        a.c:(.text+0x9): undefined reference to `solve'\n\
                        collect2: error: ld returned 1 exit status\n";
        let error = BuildError { stderr: messages.into(), is_link: true };
        assert_eq!(error.summary_with_location(), "undefined reference to `solve'");
        assert_eq!(error.undefined_symbols(), ["solve"].into());
    }
}
