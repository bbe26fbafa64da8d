//! `vali elem --loops`: how a program's loops nest, and the depth `d` that this gives each MPI call.
//! The depth decides how many iterations of the call the loop criteria require.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use vali_elem::Pcfg;
use vali_eval::text::printable;
use vali_eval::{Names, Point};
use vali_model::{Function, Iteration, LoopId, Place, Rank};

use crate::json::json;

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Loops {
    format: u32,
    k: u32,
    /// Each loop is followed by those inside it.
    loops: Vec<ListedLoop>,
    sites: Vec<SiteDepth>,
}

#[derive(Serialize)]
struct ListedLoop {
    function: String,
    file: String,
    line: u32,
    /// The depth within its function, from 1.
    depth: u32,
}

#[derive(Serialize)]
struct SiteDepth {
    /// The name of the MPI function.
    call: String,
    side: &'static str,
    #[serde(flatten)]
    point: Point,
    d: u32,
    /// How many iterations are required: `k^d`, or 0 outside loops.
    iterations: u32,
    /// The ranks that can reach the site. It is empty where ranks are folded.
    ranks: Vec<Rank>,
}

/// The loops from the outermost down to `innermost`. Sorting by this puts each loop before those inside it.
fn nesting(function: &Function, innermost: LoopId) -> Vec<(Place, LoopId)> {
    let outwards = std::iter::successors(Some(innermost), |inner| function.loops[*inner].parent);
    let mut path: Vec<_> = outwards.map(|id| (function.loops[id].place, id)).collect();
    path.reverse();
    path
}

impl Loops {
    pub fn new(pcfg: &Pcfg, names: &Names) -> Loops {
        let mut loops = Vec::new();
        for (function_id, function) in pcfg.program.functions.entries() {
            let mut in_order: Vec<_> = function.loops.entries().collect();
            in_order.sort_by_cached_key(|(id, _)| nesting(function, *id));
            loops.extend(in_order.into_iter().map(|(_, details)| ListedLoop {
                function: function.name.clone(),
                file: names.file(function_id, details.place),
                line: details.place.line,
                depth: details.depth,
            }));
        }

        // The function and the place in the key sort the sites as the source has them.
        let mut ranks_by_site = BTreeMap::<_, Vec<Rank>>::new();
        for (side, end) in pcfg.ends.keys() {
            let place = end.site.call.get(pcfg.program).place;
            ranks_by_site
                .entry((end.site.call.function, place, end.site, *side))
                .or_default()
                .extend(end.rank);
        }
        let sites = ranks_by_site.into_iter().map(|((_, _, site, side), ranks)| SiteDepth {
            call: site.call.get(pcfg.program).callee.clone(),
            side: side.name(),
            point: names.site_point(&site, (None, Iteration(0))),
            d: pcfg.depth(&site),
            iterations: pcfg.iterations(&site),
            ranks,
        });
        Loops { format: FORMAT, k: pcfg.view.k, loops, sites: sites.collect() }
    }

    pub fn json(&self) -> Result<String> {
        json(self)
    }

    pub fn text(&self) -> String {
        let mut lines = vec!["Loops".to_owned()];
        for ListedLoop { function, file, line, depth } in &self.loops {
            lines.push(format!("{}{file}:{line} in {function}", "  ".repeat(*depth as usize)));
        }
        lines.push(format!("Sites, k = {}", self.k));
        for SiteDepth { call, side, point, d, iterations, ranks } in &self.sites {
            let via: String =
                point.via.iter().map(|caller| format!(" via {}:{}", caller.file, caller.line)).collect();
            let ranks = ranks.iter().map(Rank::to_string).collect::<Vec<_>>().join(",");
            let ranks = if ranks.is_empty() { ranks } else { format!(" on ranks {ranks}") };
            let required =
                if *d == 0 { "in no loop".into() } else { format!("iterations 1 to {iterations}") };
            lines.push(format!(
                "  {}:{} {side} ({call}){via}{ranks}: d = {d}, {required}",
                point.file, point.line
            ));
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}
