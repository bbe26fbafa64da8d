//! An element as the page shows it: a chain of *stops*, each a few words and a link to a line.
//!
//! ```text
//! def of x gcd.c:9 → send gcd.c:15 → receive gcd.c:27 → use of x gcd.c:30
//! ```

use serde::Serialize;
use vali_elem::{Element, End, IterationPair, Site};
use vali_eval::{Ends, Point, Scope};

use super::files::PageFiles;

/// The words, the file, the line, and the file and line of each caller.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct Stop(String, usize, u32, Vec<(usize, u32)>);

impl Stop {
    pub fn file(&self) -> usize {
        self.1
    }
}

/// An element's ends in the order of execution. `nouns` are the words for its `node` and its `to`, in which
/// `{}` stands for the variable.
pub fn of_ends(ends: &Ends, nouns: [&str; 2], files: &PageFiles) -> Vec<Stop> {
    let stop = |point: &Option<Point>, noun: &str| {
        let point = point.as_ref()?;
        let callers = point.via.iter().map(|caller| (files.position(&caller.file), caller.line)).collect();
        let words = noun.replace("{}", point.variable.as_deref().unwrap_or_default());
        Some(Stop(words, files.position(&point.file), point.line, callers))
    };
    let use_noun =
        ends.outcome.as_ref().map_or("use of {}".into(), |outcome| format!("test of {{}} ({outcome})"));
    let stops = [
        stop(&ends.node, nouns[0]),
        stop(&ends.to, nouns[1]),
        // An element that is a def has it as its node too.
        stop(&ends.def, "def of {}").filter(|_| ends.node.is_none()),
        stop(&ends.send, "send"),
        stop(&ends.recv, "receive"),
        stop(&ends.used, &use_noun),
    ];
    stops.into_iter().flatten().collect()
}

/// The stops of an element. A site has its callers only where `needs_callers` holds.
pub fn of_element(
    element: &Element,
    scope: &Scope,
    files: &PageFiles,
    needs_callers: &dyn Fn(&Site) -> bool,
) -> Vec<Stop> {
    let mut ends = scope.names.ends(element, IterationPair::default());
    let sites = match *element {
        Element::Site { end, .. } | Element::Event { end, .. } | Element::ReceiveDef { end } => {
            vec![(end.site, &mut ends.node)]
        }
        Element::Collective { site, .. } => vec![(site, &mut ends.node)],
        Element::Message { send, receive, .. } => {
            vec![(send.site, &mut ends.send), (receive.site, &mut ends.recv)]
        }
        _ => Vec::new(),
    };
    for (site, point) in sites {
        if let Some(point) = point
            && !needs_callers(&site)
        {
            point.via.clear();
        }
    }
    of_ends(&ends, [&node_noun(element, &ends, scope), "block"], files)
}

/// The words for the `node` of an element.
fn node_noun(element: &Element, ends: &Ends, scope: &Scope) -> String {
    const SIZES: [&str; 3] = ["1 rank", "2 ranks", "3 or more ranks"];
    const LOADS: [&str; 4] =
        ["in a team", "with less work than threads", "with more work than threads", "in a nested team"];
    let callee = |site: &Site| &site.call.get(scope.names.program).callee;
    match element {
        Element::Line { .. } => "line".into(),
        Element::Edge { .. } => {
            ends.outcome.as_ref().map_or("block".into(), |outcome| format!("branch ({outcome})"))
        }
        Element::Def { across: true, .. } => "def of {}, used by a receiver".into(),
        Element::Def { .. } => "def of {}".into(),
        Element::Site { side, end } => format!("{} ({})", side.name(), callee(&end.site)),
        Element::Event { side, .. } => format!("{} events", side.name()),
        Element::ReceiveDef { .. } => "receive with data".into(),
        Element::Collective { site, size } => format!("{} on {}", callee(site), SIZES[*size as usize]),
        Element::Construct { load, .. } => {
            format!("omp {}, {}, at", ends.construct.as_deref().unwrap_or_default(), LOADS[*load as usize])
        }
        _ => "block".into(),
    }
}

/// The file of an element's first stop. There may be millions of messages, so their stops are not made for this.
pub fn first_file(element: &Element, scope: &Scope, files: &PageFiles) -> usize {
    let Element::Message { send: End { site: Site { call, .. }, .. }, def, .. } = *element else {
        return of_element(element, scope, files, &|_| false)[0].file();
    };
    let function = &scope.names.program.functions[call.function];
    files.of_place(
        scope,
        call.function,
        def.map_or(function.calls[call.call].place, |def| function.defs[def].place),
    )
}
