//! Runs the steps of lowering for one function: audit, walk, basic blocks, OpenMP constructs, data flow.

use anyhow::Result;
use vali_front::Definition;
use vali_model::Function;

use super::audit;
use super::context::FileContext;
use super::graph::{dataflow, nodes, shared_variables};
use super::walk::Builder;
use crate::ir::{BodyForm, Lowered};

/// Lowers one function. An error is the reason, fit for reports, why the function can't be measured.
pub fn lower(context: &FileContext, definition: &Definition) -> Result<Lowered> {
    let body = definition.body.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
    audit::check(context, definition, body)?;
    let mut builder = Builder::new(context, definition, body);
    let place = builder.place(definition.offset);
    builder.function_body(place, definition, body)?;
    let memory = builder.finish_memory(definition, body);
    let mut regions = builder.regions;
    shared_variables::find_joined_tasks(&mut regions, &builder.blocks);

    let mut function = Function {
        name: definition.name.clone(),
        overload: Some(definition.key.clone()).filter(|key| *key != definition.name),
        files: builder.files,
        line: place.line,
        external: definition.external,
        parameters: definition.parameters.len() as u32,
        slots: builder.variables.slots,
        escaped: builder.variables.escaped.iter().copied().collect(),
        no_data_flow: builder.no_data_flow,
        returns_twice: builder.returns_twice,
        memory,
        ..Function::default()
    };
    let graph = nodes::build(builder.blocks, &mut function)?;
    shared_variables::add_constructs(&mut function, &mut regions, &graph);
    if function.no_data_flow.is_none() {
        dataflow::add_defs_and_uses(&mut function, &graph, &builder.variables, &mut regions);
    }
    Ok(Lowered {
        function,
        start: definition.span.start,
        body: body.span.clone(),
        probe_points: builder.probe_points,
        probes: graph.probes,
        calls: graph.calls,
        exposed: builder.exposed,
        callee_offsets: builder.callee_offsets,
        regions,
        region_of: graph.regions,
        left_out: builder.left_out,
        form: builder.form,
        bare_tests: graph.bare_tests,
        can_duplicate_body: builder.form != BodyForm::SingleReturn && context.can_duplicate(body, &body.span),
    })
}
