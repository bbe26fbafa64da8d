//! Describes a function for the user: its signature, MPI calls, directives, control flow and data flow.
//! These types are the `functions` of `vali analyze --format json`, so their fields' names are a format.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use vali_model::Directive;
use vali_model::mpi::{self, ParamType, Role};
use vali_model::openmp::sharing::Sharing;

use crate::check_context::CheckContext;
use crate::file_outlines::StepRef;
use crate::mpi_call::MpiCall;
use crate::outline::{AccessMode, Exit, Outline, ScopeKind};
use crate::rank_taint::Taint;
use crate::sharing::{self, Basis};

#[derive(Clone, Debug, Serialize)]
pub struct AnalyzedFunction {
    pub name: String,
    pub signature: String,
    pub file: String,
    pub line: u32,
    pub end_line: u32,
    /// The reason, if vali doesn't understand the body. The lists below are then empty.
    pub not_analyzed: Option<String>,
    /// The user's functions that it calls.
    pub calls: BTreeSet<String>,
    pub mpi_calls: Vec<MpiUse>,
    pub directives: Vec<DirectiveUse>,
    pub control_flow: Vec<ControlPoint>,
    pub data_flow: Vec<VariableFlow>,
}

/// A call of an MPI function.
#[derive(Clone, Debug, Serialize)]
pub struct MpiUse {
    pub name: String,
    pub line: u32,
    pub arguments: Vec<MpiArgument>,
    pub loop_depth: usize,
    /// The line of the innermost condition around it that ranks may take differently.
    pub rank_condition: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MpiArgument {
    pub text: String,
    /// What the argument is for, such as `destination` or `count`.
    pub role: Option<&'static str>,
    pub depends_on_rank: bool,
}

/// An OpenMP directive and its construct.
#[derive(Clone, Debug, Serialize)]
pub struct DirectiveUse {
    #[serde(flatten)]
    pub directive: Directive,
    pub line: u32,
    pub end_line: u32,
    /// The line of the directive around it.
    pub parent: Option<u32>,
    /// The variables that the construct uses and that are declared outside it.
    pub variables: Vec<VariableSharing>,
}

/// How a construct shares a variable between its threads.
#[derive(Clone, Debug, Serialize)]
pub struct VariableSharing {
    pub name: String,
    pub sharing: Sharing,
    pub basis: Basis,
    pub written: bool,
}

/// A branch, a loop or a jump.
#[derive(Clone, Debug, Serialize)]
pub struct ControlPoint {
    /// `if`, `switch`, `loop`, `return`, `break`, `continue`, `goto` or `abort`.
    pub kind: &'static str,
    pub line: u32,
    pub end_line: u32,
    pub condition: Option<String>,
    pub depends_on_rank: bool,
    pub depends_on_thread: bool,
}

/// The lines on which a variable, or a field of one, is set and used.
#[derive(Clone, Debug, Default, Serialize)]
pub struct VariableFlow {
    pub variable: String,
    /// `parameter`, `member`, `local` or `global`.
    pub storage: &'static str,
    pub defs: BTreeSet<u32>,
    pub uses: BTreeSet<u32>,
    /// The lines on which an MPI call reads it as a buffer.
    pub sent: BTreeSet<u32>,
    /// The lines on which an MPI call may write it as a buffer.
    pub received: BTreeSet<u32>,
    pub depends_on_rank: bool,
}

fn role_name(call: MpiCall, position: usize) -> Option<&'static str> {
    let parameter = &call.function.parameters[position];
    Some(match (parameter.role, parameter.ty) {
        (Role::SendBuffer | Role::Contribution, _) => "send-buffer",
        (Role::ReceiveBuffer | Role::Outcome, _) => "receive-buffer",
        (Role::ReplaceBuffer | Role::InOut, ParamType::Buffer) => "buffer",
        (Role::Destination, _) => "destination",
        (Role::Source, _) => "source",
        (Role::SendTag | Role::ReceiveTag, _) => "tag",
        (Role::Root, _) => "root",
        (Role::NewRequest | Role::Requests, _) => "request",
        (Role::Result | Role::Makes, _) => "result",
        (_, ParamType::Comm) => "communicator",
        (_, ParamType::Datatype) => "datatype",
        (_, ParamType::Op) => "operation",
        (_, ParamType::StatusPointer) => "status",
        _ if call.is_count(position) => "count",
        _ => return None,
    })
}

struct Summarizer<'a> {
    context: &'a CheckContext<'a>,
    outline: &'a Outline<'a>,
    function: usize,
}

/// Describes the function with this index.
pub(super) fn summarize<'a>(context: &'a CheckContext<'a>, function: usize) -> AnalyzedFunction {
    let file = context.file;
    let outline = &file.outlines[function];
    let definition = outline.definition;
    let summarizer = Summarizer { context, outline, function };
    let callable = file.parsed.interface.functions.get(&definition.key);
    let (path, line) = file.parsed.source.place(definition.offset);
    let callees = outline.calls(outline.all_steps()).map(|(_, call)| call.callee);
    AnalyzedFunction {
        name: definition.name.clone(),
        signature: callable.map_or_else(|| definition.name.clone(), |callable| callable.signature()),
        file: path.into(),
        line,
        end_line: summarizer.end_line(0),
        not_analyzed: definition.body.as_ref().err().map(|reason| format!("{reason:#}")),
        // A callee without a token, such as a constructor or an operator, is not named in the source.
        calls: callees
            .filter(|callee| !callee.foreign && !callee.token.is_empty())
            .map(|callee| callee.name.clone())
            .collect(),
        mpi_calls: file.step_refs(function).filter_map(|site| summarizer.mpi_call(site)).collect(),
        directives: outline
            .directives()
            .map(|(scope, directive)| summarizer.directive(scope, directive))
            .collect(),
        control_flow: file.step_refs(function).filter_map(|site| summarizer.control_point(site)).collect(),
        data_flow: summarizer.data_flow(),
    }
}

impl Summarizer<'_> {
    fn line(&self, step: usize) -> u32 {
        self.context.file.parsed.source.place(self.outline.steps[step].offset).1
    }

    fn end_line(&self, scope: usize) -> u32 {
        let line = self.context.file.parsed.source.place(self.outline.scopes[scope].end.saturating_sub(1)).1;
        line.max(self.line(self.outline.start(scope)))
    }

    fn mpi_call(&self, site: StepRef) -> Option<MpiUse> {
        let CheckContext { file, rank_taint, .. } = self.context;
        let call = file.call(site).filter(|call| {
            let name = &call.callee.name;
            mpi::function(name).is_some() || (call.callee.foreign && mpi::is_mpi_name(name))
        })?;
        let argument = |position| MpiArgument {
            text: file.written_argument(call, position),
            role: MpiCall::of(call).and_then(|call| role_name(call, position)),
            depends_on_rank: rank_taint.argument(site, position).differs_by_rank(),
        };
        Some(MpiUse {
            name: call.callee.name.clone(),
            line: self.line(site.step),
            arguments: (0..call.arguments.len()).map(argument).collect(),
            loop_depth: self.outline.loops_around(site.step).count(),
            rank_condition: rank_taint
                .rank_condition(file, site)
                .map(|scope| self.line(self.outline.start(scope))),
        })
    }

    fn directive(&self, scope: usize, directive: &Directive) -> DirectiveUse {
        let outline = self.outline;
        let start = outline.start(scope);
        let mut variables = BTreeMap::new();
        for (_, access) in outline.accesses(outline.steps_of(scope)) {
            let variable = access.place.root;
            if outline.span(scope).contains(&variable.declared) {
                continue;
            }
            let entry = variables.entry((&variable.name, variable.declared)).or_insert_with(|| {
                let (sharing, basis) = sharing::in_construct(self.context.file, outline, scope, variable);
                VariableSharing { name: variable.name.clone(), sharing, basis, written: false }
            });
            entry.written |= access.writes();
        }
        DirectiveUse {
            directive: directive.clone(),
            line: self.line(start),
            end_line: self.end_line(scope),
            parent: outline.directives_around(start).nth(1).map(|(outer, _)| self.line(outline.start(outer))),
            variables: variables.into_values().collect(),
        }
    }

    fn control_point(&self, site: StepRef) -> Option<ControlPoint> {
        let outline = self.outline;
        let line = self.line(site.step);
        // Only the step that enters a scope stands for it.
        let scope = Some(outline.steps[site.step].scope).filter(|scope| outline.start(*scope) == site.step);
        let kind = match (scope.map(|scope| &outline.scopes[scope].kind), outline.exit(site.step)) {
            (Some(ScopeKind::Branch { is_switch: true, .. }), _) => "switch",
            (Some(ScopeKind::Branch { .. }), _) => "if",
            (Some(ScopeKind::Loop(_)), _) => "loop",
            (_, Some(Exit::Return(_))) => "return",
            (_, Some(Exit::Break)) => "break",
            (_, Some(Exit::Continue)) => "continue",
            (_, Some(Exit::Goto)) => "goto",
            (_, Some(Exit::Abort)) => "abort",
            _ => return None,
        };
        let taint = self.context.rank_taint.at(site);
        Some(ControlPoint {
            kind,
            line,
            end_line: scope.map_or(line, |scope| self.end_line(scope)),
            condition: scope
                .and_then(|scope| outline.test(scope))
                .map(|test| self.context.file.constants.spell(test)),
            depends_on_rank: taint.differs_by_rank(),
            depends_on_thread: taint.has(Taint::THREAD),
        })
    }

    fn data_flow(&self) -> Vec<VariableFlow> {
        let outline = self.outline;
        let mut flows = BTreeMap::new();
        for (step, access) in outline.accesses(outline.all_steps()) {
            let site = StepRef { function: self.function, step };
            let line = self.line(step);
            let root = access.place.root;
            let storage = match outline.parameter(root) {
                Some(_) => "parameter",
                None if root.name == "this" => "member",
                None if root.is_automatic() => "local",
                None => "global",
            };
            let flow = flows.entry((access.place.name(), root.declared)).or_insert_with(|| VariableFlow {
                variable: access.place.name(),
                storage,
                ..VariableFlow::default()
            });
            let is_buffer = access.by_call.is_some_and(|argument| {
                let call = self.context.file.mpi_call(site.at_step(argument.step));
                call.is_some_and(|call| call.function.buffer_at(argument.position).is_some())
            });
            if access.may_write() {
                flow.defs.insert(line);
                if is_buffer {
                    flow.received.insert(line);
                }
            }
            if access.reads() || access.mode == AccessMode::AddressTaken {
                flow.uses.insert(line);
                if is_buffer {
                    flow.sent.insert(line);
                }
            }
            flow.depends_on_rank |= self.context.rank_taint.at(site).differs_by_rank();
        }
        flows.into_values().collect()
    }
}
