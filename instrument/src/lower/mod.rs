//! From a function's tree to its model, and to the places in its text where probes can go.
//!
//! The walk makes a block wherever one might begin, each with a [`Hook`] for its probe. `graph` then
//! joins them into basic blocks, and `dataflow` finds their defs and uses.

mod arguments;
mod audit;
mod blocks;
mod calls;
mod conditions;
mod containers;
mod dataflow;
mod declarations;
mod dry_runs;
mod exceptions;
mod expressions;
mod graph;
mod headers;
mod leaks;
mod library;
mod loops;
mod opaque;
mod openmp;
mod pointers;
mod requests;
mod statements;
mod stores;
mod stretches;
mod tail_calls;
mod teams;
mod type_effects;
mod variables;
mod vector_loops;
mod witnesses;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use vali_model::{CallId, EdgeId, Function, MpiConstants, NodeId, Place, Table};

pub use audit::{fingerprint, lost_code};
pub use blocks::{BlockId, Hook};
pub use dry_runs::DryRun;
pub use expressions::constant;
pub use tail_calls::{TailCall, TailStatement};
pub use teams::{Region, Step};
pub use variables::global_key;
pub use vector_loops::VectorLoops;

use blocks::Block;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree, Type, UnaryOp};
use vali_front::{Definition, Source, mpi_constants};

/// What the functions of one file share.
pub struct Context<'a> {
    pub source: &'a Source,
    /// The file that is compiled.
    pub path: &'a str,
    /// Any source, any tag, no process, the world and self, if the file uses MPI.
    pub constants: &'a [Kind],
    /// Only `simd` directives count, as under `-fopenmp-simd`.
    pub simd_only: bool,
    /// The text of each function, in order. A lambda's lies inside another's.
    pub functions: &'a [Span],
    pub vector_loops: &'a VectorLoops,
}

impl Context<'_> {
    pub fn is_cxx(&self) -> bool {
        self.source.dialect.cxx > 0
    }

    pub fn mpi(&self) -> Option<MpiConstants> {
        let value = |index: usize| {
            if let Kind::Integer(value) = self.constants.get(index)? { Some(*value) } else { None }
        };
        Some(MpiConstants { any_source: value(0)?, any_tag: value(1)?, proc_null: value(2)? })
    }

    fn is_int(&self, datatype: &Tree) -> bool {
        mpi_constants()
            .position(|name| name == "MPI_INT")
            .is_some_and(|index| self.is_handle(datatype, index))
    }

    /// Whether `tree` is the predefined handle at `index`: a number in MPICH, an address in Open MPI.
    fn is_handle(&self, tree: &Tree, index: usize) -> bool {
        fn key(tree: &Tree) -> Option<&Kind> {
            match &tree.bare().kind {
                Kind::Unary(UnaryOp::Address) => Some(&tree.bare().children.first()?.bare().kind),
                number @ Kind::Integer(_) => Some(number),
                _ => None,
            }
        }
        self.constants.get(index).is_some_and(|handle| key(tree) == Some(handle))
    }
}

/// What the probe at a block's hook has to record.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub cell: Option<u32>,
    /// The edge that is known to have been taken here.
    pub edge: Option<EdgeId>,
    /// The node that starts here.
    pub node: Option<NodeId>,
    /// Blocks without a hook, whose probes run here too: a test that has just been made, and what comes next.
    pub before: Option<BlockId>,
    pub after: Vec<BlockId>,
}

/// A function, ready for probes.
pub struct Lowered {
    pub function: Function,
    pub body: Span,
    pub hooks: Vec<Hook>,
    pub probes: HashMap<BlockId, Probe>,
    /// The call that ends each block, for those that can be reached.
    pub calls: HashMap<BlockId, CallId>,
    /// Names whose address it takes.
    pub exposed: BTreeSet<String>,
    /// Where the names of the functions that it calls directly are.
    pub called: Vec<usize>,
    /// Its OpenMP constructs, and the innermost one around each node.
    pub regions: Vec<Region>,
    pub region_of: Table<NodeId, Option<usize>>,
    /// The parts of it that get no probes, each with the reason.
    pub left_out: Vec<(usize, String)>,
    pub form: Form,
    /// The nodes that are nothing but a test which can't fail.
    pub bare_tests: Table<NodeId, bool>,
    /// Its body has no loop, and may be written twice.
    pub is_stretch: bool,
}

/// What the language allows in a function's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// The compiler may run it, and then no probe may.
    Constexpr,
    /// That, and in C++11 it must stay a single `return`.
    Expression,
}

/// The state of the walk over one function.
struct Builder<'a> {
    context: &'a Context<'a>,
    blocks: Table<BlockId, Block>,
    current: BlockId,
    hooks: Vec<Hook>,
    files: Vec<String>,
    jumps: statements::Jumps,
    variables: variables::Variables,
    pointers: pointers::Pointers,
    /// While in a condition: its reads, by block and position.
    predicate: Option<Vec<(BlockId, usize)>>,
    /// How many compound literals so far have storage that a block of vali's would end too soon.
    literals: usize,
    exposed: BTreeSet<String>,
    no_data_flow: Option<String>,
    returns_twice: bool,
    /// How many blocks have a hook.
    probed: usize,
    called: Vec<usize>,
    left_out: Vec<(usize, String)>,
    form: Form,
    result: Type,
    /// The handlers that an exception from here may reach.
    handlers: Vec<BlockId>,
    /// The statement so far may have thrown, by an operator that a template leaves open.
    may_throw: bool,
    /// The expression whose value is not used, and the statement whose value is.
    discarded: Span,
    valued: Span,
    regions: Vec<Region>,
    /// The innermost one that the walk is in.
    region: Option<usize>,
    /// The end of the latest OpenMP directive or added brace. A statement's probe can't go ahead of it.
    floor: usize,
    /// By the start of each statement that only a `return` follows, the text of that `return`.
    exits: HashMap<usize, String>,
}

impl Builder<'_> {
    fn place(&mut self, offset: usize) -> Place {
        let (file, line) = self.context.source.place(offset);
        let known = self.files.iter().position(|known| known == file);
        let index = known.unwrap_or_else(|| {
            self.files.push(file.into());
            self.files.len() - 1
        });
        Place { file: index as u32, line }
    }
}

/// The error is the reason why the function can't be measured.
pub fn lower(context: &Context, definition: &Definition) -> Result<Lowered> {
    let body = definition.body.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
    audit::check(context, definition, body)?;
    let form = match context.source.dialect.cxx {
        _ if !definition.constexpr => Form::Plain,
        ..2014 => Form::Expression,
        _ => Form::Constexpr,
    };
    let mut builder = Builder {
        context,
        blocks: Table::default(),
        current: BlockId::default(),
        hooks: Vec::new(),
        files: Vec::new(),
        jumps: statements::Jumps::new(body),
        variables: variables::Variables::new(&definition.parameters, &body.span),
        pointers: pointers::Pointers::new(definition),
        predicate: None,
        literals: 0,
        exposed: BTreeSet::new(),
        no_data_flow: None,
        returns_twice: false,
        probed: 0,
        called: Vec::new(),
        left_out: Vec::new(),
        form,
        result: definition.result,
        handlers: Vec::new(),
        may_throw: false,
        discarded: 0..0,
        valued: 0..0,
        regions: Vec::new(),
        region: None,
        floor: 0,
        exits: tail_calls::Exits::find(context.source, definition, body).into_iter().collect(),
    };
    let place = builder.place(definition.offset);
    builder.function_body(place, definition, body)?;
    let memory = builder.finish_memory(definition, body);
    let mut regions = builder.regions;
    teams::find_joined(&mut regions, &builder.blocks);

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
    let graph = graph::build(builder.blocks, &mut function)?;
    teams::add_constructs(&mut function, &mut regions, &graph);
    if function.no_data_flow.is_none() {
        dataflow::add(&mut function, &graph, &builder.variables, &mut regions);
    }
    Ok(Lowered {
        function,
        body: body.span.clone(),
        hooks: builder.hooks,
        probes: graph.probes,
        calls: graph.calls,
        exposed: builder.exposed,
        called: builder.called,
        regions,
        region_of: graph.regions,
        left_out: builder.left_out,
        form,
        bare_tests: graph.bare_tests,
        is_stretch: form != Form::Expression && stretches::may_repeat(context, body, &body.span),
    })
}
