//! How a program's loops nest, and the depth that this gives each site.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use vali_elem::{Pcfg, Side};
use vali_model::{Iteration, Rank};

use crate::{Names, printable};
use vali_eval::Point;

#[derive(Serialize)]
pub struct Loops {
    format: u32,
    k: u32,
    /// Each is followed by those inside it.
    loops: Vec<Loop>,
    sites: Vec<SiteDepth>,
}

#[derive(Serialize)]
struct Loop {
    function: String,
    file: String,
    line: u32,
    /// Within its function, from 1.
    depth: u32,
}

#[derive(Serialize)]
struct SiteDepth {
    call: String,
    side: &'static str,
    #[serde(flatten)]
    point: Point,
    d: u32,
    /// `k^d`, or 0 outside loops.
    iterations: u32,
    ranks: Vec<Rank>,
}

impl Loops {
    pub fn new(pcfg: &Pcfg, names: &Names) -> Loops {
        let mut loops = Vec::new();
        for (id, function) in pcfg.program.functions.entries() {
            let ancestry = |own| {
                let mut path = Vec::from_iter(
                    std::iter::successors(Some(own), |inner| function.loops[*inner].parent)
                        .map(|l| (function.loops[l].place, l)),
                );
                path.reverse();
                path
            };
            let mut in_order = Vec::from_iter(function.loops.entries());
            in_order.sort_by_cached_key(|(own, _)| ancestry(*own));
            let listed = |own: &vali_model::Loop| Loop {
                function: function.name.clone(),
                file: names.file(id, own.place),
                line: own.place.line,
                depth: own.depth,
            };
            loops.extend(in_order.into_iter().map(|(_, own)| listed(own)));
        }

        let mut ranks = BTreeMap::<_, Vec<Rank>>::new();
        for (side, end) in pcfg.ends.keys() {
            let place = end.site.call.get(pcfg.program).place;
            ranks.entry((end.site.call.function, place, end.site, *side)).or_default().extend(end.rank);
        }
        let site = |((_, _, site, side), ranks): ((_, _, vali_elem::Site, Side), _)| SiteDepth {
            call: site.call.get(pcfg.program).callee.clone(),
            side: side.name(),
            point: names.site(&site, (None, Iteration(0))),
            d: pcfg.depth(&site),
            iterations: pcfg.iterations(&site),
            ranks,
        };
        Loops { format: 1, k: pcfg.view.k, loops, sites: ranks.into_iter().map(site).collect() }
    }

    pub fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    pub fn text(&self) -> String {
        let mut lines = vec!["Loops".to_owned()];
        for Loop { function, file, line, depth } in &self.loops {
            lines.push(format!("{}{file}:{line} in {function}", "  ".repeat(*depth as usize)));
        }
        lines.push(format!("Sites, k = {}", self.k));
        for SiteDepth { call, side, point, d, iterations, ranks } in &self.sites {
            let via: String =
                point.via.iter().map(|caller| format!(" via {}:{}", caller.file, caller.line)).collect();
            let ranks = Vec::from_iter(ranks.iter().map(Rank::to_string)).join(",");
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
