//! Fuzzes the reader of preprocessed text, down to the clauses of its OpenMP directives.

use vali_front::{Source, pragma};

pub fn read(bytes: &[u8]) -> bool {
    let source = Source::new(bytes, &|_| true);
    let mut has_directive = false;
    for found in source.pragmas_in(0..source.analysis.len()) {
        let start = found.span.start;
        let _ = (source.place(start), source.before(start), source.column(start));
        assert!(source.compilable[source.in_compilable(start)..].starts_with(b"#pragma"));
        let Some(directive) = found.directive() else { continue };
        let arguments = directive.clauses.iter().map(|clause| &clause.argument).chain([&directive.argument]);
        for argument in arguments.flatten() {
            assert!(pragma::names(argument).iter().all(|name| !name.is_empty()));
        }
        assert!(pragma::spell(&directive).starts_with("#pragma omp"));
        has_directive = true;
    }
    has_directive
}
