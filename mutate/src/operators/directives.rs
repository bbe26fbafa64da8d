//! Faults in OpenMP directives: a synchronising directive or a data-sharing clause is left out.
//!
//! ```text
//! #pragma omp parallel for reduction(+: sum)  ->  #pragma omp parallel for
//! ```

use vali_front::tree::Tree;
use vali_front::{Source, pragma};

use super::change::Change;

/// The directives that are left out, each with the kind of fault.
const DIRECTIVES: [(&str, &str); 4] = [
    ("critical", "dropped-critical"),
    ("atomic", "dropped-atomic"),
    ("barrier", "dropped-barrier"),
    ("taskwait", "dropped-wait"),
];
/// The clauses that are left out, each with the kind of fault.
const CLAUSES: [(&str, &str); 4] = [
    ("reduction", "dropped-reduction"),
    ("private", "dropped-private"),
    ("firstprivate", "dropped-private"),
    ("lastprivate", "dropped-private"),
];

pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut changes = Vec::new();
    for original in source.pragmas_in(body.span.clone()) {
        let Some(directive) = original.directive() else { continue };
        let mut add = |operator, text, what: &str| {
            changes.push(Change {
                operator,
                span: original.span.clone(),
                text,
                description: format!("`{what}` is left out"),
            });
        };
        if let Some((name, operator)) = DIRECTIVES.iter().find(|(name, _)| *name == directive.name) {
            add(operator, String::new(), &format!("omp {name}"));
        }
        for (index, clause) in directive.clauses.iter().enumerate() {
            let Some((name, operator)) = CLAUSES.iter().find(|(name, _)| *name == clause.name) else {
                continue;
            };
            let argument = clause.argument.as_deref().unwrap_or_default();
            let mut without = directive.clone();
            without.clauses.remove(index);
            // The clause's variables become shared, which `default(none)` would refuse.
            without.clauses.retain(|other| other.name != "default");
            add(operator, pragma::spell(&without), &format!("{name}({argument})"));
        }
    }
    changes
}
