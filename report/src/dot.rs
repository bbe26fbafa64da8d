//! Graphviz drawings: the PCFG, and the automata of criteria.

use std::collections::BTreeMap;

use vali_elem::{Automaton, Criterion, Element, End, Pcfg, Rounds};
use vali_eval::{Coverage, Status};
use vali_model::{FunctionId, NodeId, Rank};

use crate::{Names, notes, printable};

fn quoted(text: &str) -> String {
    let lines = Vec::from_iter(
        text.split('\n')
            .map(|line| printable(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")),
    );
    format!("\"{}\"", lines.join("\\n"))
}

fn node_name(function: FunctionId, node: NodeId, rank: Option<Rank>) -> String {
    format!("f{function}n{node}{}", rank.map(|rank| format!("r{rank}")).unwrap_or_default())
}

/// One cluster for each function on each rank, with sync edges dashed. What is infeasible or waived is
/// grey and, with `coverage`, what is uncovered is red. Each says so, and a note lists what is not measured.
pub fn pcfg(pcfg: &Pcfg, names: &Names, coverage: Option<&Coverage>) -> String {
    let nothing = Coverage::default();
    let attributes = |label: String, element: Element| {
        let status = coverage.unwrap_or(&nothing).status(pcfg, &(element, Rounds::default()));
        let colour = match status {
            Status::Uncovered if coverage.is_some() => "red",
            Status::Infeasible | Status::Waived => "gray50",
            _ => return format!("label={}", quoted(&label)),
        };
        let label = quoted(format!("{label}\n{}", status.name()).trim_start());
        format!("label={label}, color={colour}, fontcolor={colour}")
    };
    let mut lines = vec!["digraph pcfg {".to_owned(), "  node [shape=box];".into()];
    for (id, rank, flow) in pcfg.flows() {
        let function = &pcfg.program.functions[id];
        let title =
            format!("{}{}", function.name, rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default());
        lines.push(format!(
            "  subgraph cluster_{} {{\n    label={};",
            node_name(id, NodeId(0), rank),
            quoted(&title)
        ));
        for (node, details) in function.nodes.entries().filter(|(node, _)| flow.nodes[*node]) {
            let call =
                details.call.map(|call| format!("\n{}", function.calls[call].callee)).unwrap_or_default();
            let element = Element::Node { function: id, node, rank };
            lines.push(format!(
                "    {} [{}];",
                node_name(id, node, rank),
                attributes(names.at(id, details.place) + &call, element)
            ));
        }
        for (edge, details) in function.edges.entries().filter(|(edge, _)| flow.edges[*edge]) {
            let [from, to] = [details.from, details.to].map(|node| node_name(id, node, rank));
            let element = Element::Edge { function: id, edge, rank };
            lines.push(format!(
                "    {from} -> {to} [{}];",
                attributes(names.outcome(id, edge).unwrap_or_default(), element)
            ));
        }
        lines.push("  }".into());
    }
    for &(send, receive) in &pcfg.sync_edges {
        let name =
            |end: End| node_name(end.site.call.function, end.site.call.get(pcfg.program).node, end.rank);
        let via = |end: End| {
            Vec::from_iter(
                end.site.callers().map(|call| names.at(call.function, call.get(pcfg.program).place)),
            )
            .join(", ")
        };
        let callers = quoted(&format!("send via [{}], receive via [{}]", via(send), via(receive)));
        let drawn = attributes(String::new(), Element::Message { send, receive, def: None, used: None });
        lines.push(format!(
            "  {} -> {} [style=dashed, constraint=false, tooltip={callers}, {drawn}];",
            name(send),
            name(receive)
        ));
    }
    let omitted = notes::not_measured_lines(&notes::not_measured(pcfg, names));
    if !omitted.is_empty() {
        let text = quoted(&format!("Not measured:\n{}", omitted.join("\n")));
        lines.push(format!("  not_measured [shape=note, label={text}];"));
    }
    lines.join("\n") + "\n}\n"
}

/// One cluster for each automaton that the criteria's elements use.
pub fn automata(criteria: &[&Criterion]) -> String {
    let mut lines = vec!["digraph automata {".to_owned(), "  rankdir=LR;".into()];
    let mut drawn = Vec::new();
    for (criterion, automaton) in
        criteria.iter().flat_map(|c| c.families.iter().map(|family| (c.name, Automaton::of(*family))))
    {
        if drawn.contains(&(criterion, automaton.pattern)) {
            continue;
        }
        drawn.push((criterion, automaton.pattern));
        let own = format!("a{}", drawn.len());
        lines.push(format!(
            "  subgraph cluster_{own} {{\n    label={};",
            quoted(&format!("{criterion}: {}", automaton.pattern))
        ));
        lines.push(format!("    {own} [shape=point];\n    {own} -> {own}s0;"));
        for (from, state) in automaton.states().into_iter().enumerate() {
            lines.push(format!(
                "    {own}s{from} [label={from}, shape={}];",
                if state.accepts { "doublecircle" } else { "circle" }
            ));
            let mut moves = BTreeMap::<usize, Vec<&str>>::new();
            state.moves.into_iter().for_each(|(letter, to)| moves.entry(to).or_default().push(letter.name()));
            lines.extend(moves.into_iter().map(|(to, letters)| {
                format!("    {own}s{from} -> {own}s{to} [label={}];", quoted(&letters.join(", ")))
            }));
        }
        lines.push("  }".into());
    }
    lines.join("\n") + "\n}\n"
}
