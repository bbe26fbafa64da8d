//! Checks that every index in a model that was read from a file is in range. All later code indexes by
//! them without checking, so a damaged model must end here with an error rather than there with a panic.

use anyhow::{Result, ensure};

use crate::{Effect, Expr, Function, Id, Place, Slot, Table, Unit, UseKind, Watch};

/// Far more than any function that the instrumenter accepts has.
const MAX_SLOTS: u32 = 1 << 20;

pub fn check(unit: &Unit) -> Result<()> {
    let span: u64 = unit.functions.iter().map(|function| u64::from(function.span())).sum();
    let are_initials_valid = unit.globals.iter().all(|global| is_valid_expr(&global.initial, 0));
    ensure!(span <= u32::MAX.into() && are_initials_valid, "the model is inconsistent");
    for function in &unit.functions {
        ensure!(
            is_graph_valid(function) && is_data_flow_valid(function) && are_values_valid(function),
            "the model of {} is inconsistent",
            function.name.escape_debug()
        );
    }
    Ok(())
}

fn has<I: Id, T>(table: &Table<I, T>, id: I) -> bool {
    id.index() < table.len()
}

fn has_place(function: &Function, place: Place) -> bool {
    (place.file as usize) < function.files.len()
}

fn has_cells(function: &Function, first: u32, count: u32) -> bool {
    first.checked_add(count).is_some_and(|end| end <= function.cells)
}

fn is_graph_valid(function: &Function) -> bool {
    let Function { nodes, edges, loops, calls, constructs, .. } = function;
    let is_in_range = |place: Place, cell: u32| has_place(function, place) && has_cells(function, cell, 1);
    has(nodes, Function::ENTRY)
        && nodes.entries().all(|(id, node)| {
            is_in_range(node.place, node.cell)
                && node.lines.iter().all(|line| has_place(function, *line))
                && node.edges.iter().all(|edge| has(edges, *edge) && edges[*edge].from == id)
                && node.inside.is_none_or(|inside| has(loops, inside))
                && node.call.is_none_or(|call| has(calls, call) && calls[call].node == id)
        })
        && edges
            .iter()
            .all(|edge| has(nodes, edge.from) && has(nodes, edge.to) && is_in_range(edge.place, edge.cell))
        && loops.entries().all(|(id, nested)| {
            has_place(function, nested.place)
                && nested.parent.is_none_or(|parent| parent < id)
                && nested.depth == nested.parent.map_or(1, |parent| loops[parent].depth + 1)
        })
        && calls.iter().all(|call| has(nodes, call.node) && has_place(function, call.place))
        && (0..).zip(constructs).all(|(position, construct)| {
            has_place(function, construct.place)
                && construct.parent.is_none_or(|parent| parent < position)
                && construct.node.is_none_or(|node| has(nodes, node))
                && construct.loads.iter().all(|load| has_cells(function, construct.cell, *load as u32 + 1))
        })
}

fn is_data_flow_valid(function: &Function) -> bool {
    let Function { nodes, edges, calls, variables, defs, uses, .. } = function;
    let is_in_range =
        |variable, node, place| has(variables, variable) && has(nodes, node) && has_place(function, place);
    let mut carried = edges.iter().flat_map(|edge| &edge.only).flatten().chain(&function.concurrent);
    carried.all(|variable| has(variables, *variable))
        && defs.iter().all(|def| {
            is_in_range(def.variable, def.node, def.place) && def.carries.iter().all(|call| has(calls, *call))
        })
        && uses.iter().all(|used| {
            let has_kind = match used.kind {
                UseKind::Computation => true,
                UseKind::Predicate(edge) => has(edges, edge),
                UseKind::Send(call) => has(calls, call),
            };
            let has_watch = match used.watch {
                Watch::Sole(def) => has(defs, def),
                Watch::Cells { cell, first, count } => {
                    first.index() + count as usize <= defs.len() && has_cells(function, cell, count + 1)
                }
                Watch::Record => true,
            };
            is_in_range(used.variable, used.node, used.place) && has_kind && has_watch
        })
}

fn are_values_valid(function: &Function) -> bool {
    let Function { nodes, calls, memory, parameters, slots, .. } = function;
    let mut locals = function.escaped.iter().chain(&memory.references).chain(&memory.this);
    let is_valid_effect =
        |Effect { slot, value }: &Effect| is_valid_slot(slot, *slots) && is_valid_expr(value, *slots);
    let mut values = (nodes.iter().flat_map(|node| node.test.iter().chain(&node.returns)))
        .chain(calls.iter().flat_map(|call| call.arguments.iter().chain(&call.object)))
        .chain(memory.escaped_pointers.iter().chain(&memory.receivers).chain(&memory.interiors));
    parameters <= slots
        && *slots <= MAX_SLOTS
        && locals.all(|slot| slot < slots)
        && nodes.iter().flat_map(|node| &node.effects).all(is_valid_effect)
        && calls.iter().flat_map(|call| &call.result).all(|slot| is_valid_slot(slot, *slots))
        && values.all(|value| is_valid_expr(value, *slots))
}

fn is_valid_slot(slot: &Slot, slots: u32) -> bool {
    match slot {
        Slot::Local(number) => *number < slots,
        Slot::Global(_) => true,
        Slot::At(pointer) => is_valid_expr(pointer, slots),
    }
}

fn is_valid_expr(value: &Expr, slots: u32) -> bool {
    match value {
        Expr::Read(slot) | Expr::Address(slot) | Expr::Whole(slot) => is_valid_slot(slot, slots),
        Expr::Binary(_, a, b) | Expr::Offset(a, b) => is_valid_expr(a, slots) && is_valid_expr(b, slots),
        Expr::Convert { bits, value, .. } => (1..=64).contains(bits) && is_valid_expr(value, slots),
        Expr::Field(pointer, _) => is_valid_expr(pointer, slots),
        Expr::Unknown | Expr::Const(_) | Expr::CommWorld | Expr::CommSelf | Expr::Fresh(_) => true,
    }
}
