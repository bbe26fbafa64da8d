//! What each OpenMP directive allows probes to do, which code it applies to, and how tests must run it.

use vali_front::Source;
use vali_front::tree::{Kind, Tree};
use vali_model::{Directive, Load};

/// What a directive asks of the statement after it, which decides where probes can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectiveForm {
    /// It has no statement, as with `barrier`.
    Standalone,
    /// Any statement will do.
    Block,
    /// The statement must keep its exact form.
    Atomic,
    /// The headers of its loops must keep their exact form.
    Loops,
    /// A block that `section` directives divide.
    Sections,
    /// It gets no probes: it may run on a device, which can't reach the trace, or vali doesn't know what it
    /// allows.
    Unmeasured,
    /// A loop whose rounding would change with a probe in it. The directive alone never tells this.
    Vector,
}

pub fn directive_form(directive: &Directive) -> DirectiveForm {
    let any = |words: &[&str]| words.iter().any(|word| directive.is(word));
    match directive.name.split(' ').next().unwrap_or_default() {
        "barrier" | "flush" | "taskwait" | "taskyield" | "cancel" | "cancellation" | "threadprivate"
        | "declare" | "depobj" | "allocate" | "nothing" | "error" | "interop" => DirectiveForm::Standalone,
        "ordered" if directive.has("depend") || directive.has("doacross") => DirectiveForm::Standalone,
        "target" if any(&["enter", "exit", "update"]) => DirectiveForm::Standalone,
        "target" if any(&["data"]) => DirectiveForm::Block,
        "atomic" => DirectiveForm::Atomic,
        "target" | "teams" | "distribute" => DirectiveForm::Unmeasured,
        _ if directive.arguments("reduction").any(|list| list.starts_with("inscan")) => {
            DirectiveForm::Unmeasured
        }
        _ if any(&["for", "simd", "loop", "taskloop"]) => DirectiveForm::Loops,
        _ if any(&["sections"]) => DirectiveForm::Sections,
        "parallel" | "single" | "master" | "masked" | "critical" | "ordered" | "task" | "taskgroup"
        | "section" | "scope" => DirectiveForm::Block,
        _ => DirectiveForm::Unmeasured,
    }
}

/// The loads under which `all-omp-constructs` requires the construct to run. A [`Load`] is a way to run it,
/// such as with fewer iterations than threads. `sections` is the number of its sections, or 0.
pub fn required_loads(directive: &Directive, sections: usize) -> Vec<Load> {
    let synchronises = ["barrier", "flush", "taskwait", "taskyield", "ordered"].contains(&&*directive.name);
    let is_counted = match directive_form(directive) {
        DirectiveForm::Standalone => synchronises,
        DirectiveForm::Unmeasured => false,
        _ => !matches!(&*directive.name, "simd" | "section" | "target data"),
    };
    let is_loop = directive.is("for") || directive.name == "parallel loop";
    let loads = [
        (Load::Team, is_counted),
        (Load::Fewer, is_loop || sections > 0),
        (Load::More, is_loop || sections > 2),
        (Load::Nested, directive.is("parallel")),
    ];
    loads.into_iter().filter(|(_, has)| is_counted && *has).map(|(load, _)| load).collect()
}

/// Whether it is a declaration, such as `threadprivate`, which runs no code.
pub fn is_declarative(directive: &Directive) -> bool {
    matches!(directive.name.split(' ').next(), Some("threadprivate" | "declare" | "allocate"))
}

/// Whether one thread alone reaches a loop construct, and may so choose between two copies of it. That does
/// not hold for a worksharing loop, since all threads of its team must reach the same copy.
pub fn is_reached_by_one_thread(directive: &Directive) -> bool {
    matches!(&*directive.name, "simd" | "parallel for" | "parallel for simd")
}

/// The indexes of the statements in `body` that start a section. The first needs no `section` directive.
pub fn section_starts(source: &Source, body: &Tree) -> Vec<usize> {
    let has_directive = |statement: &Tree| {
        let pragmas = source.pragmas_in(source.before(statement.span.start)..statement.span.start);
        pragmas.iter().any(|pragma| pragma.directive().is_some_and(|directive| directive.name == "section"))
    };
    (0..body.children.len()).filter(|index| *index == 0 || has_directive(&body.children[*index])).collect()
}

/// The loops that a directive applies to, outermost first, and the body of the innermost. There are none if
/// `tree` is not a perfect nest of the depth that `collapse` or `ordered` asks for.
pub fn associated_loops<'t>(directive: &Directive, mut tree: &'t Tree) -> Option<(Vec<&'t Tree>, &'t Tree)> {
    let counts = directive.arguments("collapse").chain(directive.arguments("ordered"));
    // A count that is no plain number is at most that of the loops which are perfectly nested.
    let depth = counts
        .map(|count| count.trim_matches(['(', ')', ' ']).parse().unwrap_or(usize::MAX))
        .max()
        .unwrap_or(1);
    let mut loops = Vec::new();
    while loops.len() < depth {
        let mut inner = tree;
        while let (Kind::Compound, [only]) = (&inner.kind, &inner.children[..]) {
            inner = only;
        }
        if !matches!(inner.kind, Kind::For { .. } | Kind::RangeFor) {
            return (depth == usize::MAX && !loops.is_empty()).then_some((loops, tree));
        }
        loops.push(inner);
        tree = inner.children.last()?;
    }
    Some((loops, tree))
}
