//! Faults in OpenMP directives: clauses and synchronisation that are left out.

use vali_front::tree::Tree;
use vali_front::{Source, pragma};

use crate::Change;

const DIRECTIVES: [(&str, &str); 4] = [
    ("critical", "dropped-critical"),
    ("atomic", "dropped-atomic"),
    ("barrier", "dropped-barrier"),
    ("taskwait", "dropped-wait"),
];
const CLAUSES: [(&str, &str); 4] = [
    ("reduction", "dropped-reduction"),
    ("private", "dropped-private"),
    ("firstprivate", "dropped-private"),
    ("lastprivate", "dropped-private"),
];

pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut changes = Vec::new();
    for (own, directive) in
        source.pragmas_in(body.span.clone()).iter().filter_map(|own| Some((own, own.directive()?)))
    {
        let mut add = |operator, text, what: &str| {
            changes.push(Change {
                operator,
                span: own.span.clone(),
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
            let (mut without, argument) = (directive.clone(), clause.argument.as_deref().unwrap_or_default());
            without.clauses.remove(index);
            // Its variables become shared, which `default(none)` would refuse.
            without.clauses.retain(|other| other.name != "default");
            add(operator, pragma::spell(&without), &format!("{name}({argument})"));
        }
    }
    changes
}
