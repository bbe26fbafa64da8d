//! What each function is made of: its signature, MPI calls, directives, control flow and data flow.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use vali_model::Directive;
use vali_model::mpi::{self, Role};

use crate::checks::Study;
use crate::file_outlines::Site;
use crate::mpi_call::MpiCall;
use crate::outline::{Exit, Mode, Outline, Shape};
use crate::rank_taint::Origin;
use crate::sharing::{self, Basis, Sharing};

#[derive(Clone, Debug, Serialize)]
pub struct Function {
    pub name: String,
    pub signature: String,
    pub file: String,
    pub line: u32,
    pub end_line: u32,
    /// Why its body is left out.
    pub not_analyzed: Option<String>,
    /// The user's functions that it calls.
    pub calls: BTreeSet<String>,
    pub mpi_calls: Vec<MpiUse>,
    pub directives: Vec<DirectiveUse>,
    pub control_flow: Vec<Control>,
    pub data_flow: Vec<Flow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MpiUse {
    pub name: String,
    pub line: u32,
    pub arguments: Vec<Argument>,
    pub loop_depth: usize,
    /// The line of the innermost condition around it that ranks may take differently.
    pub rank_condition: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Argument {
    pub text: String,
    pub role: Option<&'static str>,
    pub depends_on_rank: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct DirectiveUse {
    #[serde(flatten)]
    pub directive: Directive,
    pub line: u32,
    pub end_line: u32,
    /// The line of the directive around it.
    pub parent: Option<u32>,
    /// Those that it uses and that are declared outside it.
    pub variables: Vec<Shared>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Shared {
    pub name: String,
    pub sharing: Sharing,
    pub basis: Basis,
    pub written: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Control {
    pub kind: &'static str,
    pub line: u32,
    pub end_line: u32,
    pub condition: Option<String>,
    pub depends_on_rank: bool,
    pub depends_on_thread: bool,
}

/// The lines on which a variable, or a field of one, is set and used.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Flow {
    pub variable: String,
    pub storage: &'static str,
    pub defs: BTreeSet<u32>,
    pub uses: BTreeSet<u32>,
    pub sent: BTreeSet<u32>,
    pub received: BTreeSet<u32>,
    pub depends_on_rank: bool,
}

fn role_name(call: MpiCall, position: usize) -> Option<&'static str> {
    let (parameter, tree) = (&call.function.parameters[position], &call.arguments[position]);
    let is_count = call.buffers().any(|own| own.count.is_some_and(|count| std::ptr::eq(count, tree)));
    Some(match (parameter.role, parameter.c_type) {
        (Role::SendBuffer | Role::Contribution, _) => "send-buffer",
        (Role::ReceiveBuffer | Role::Outcome, _) => "receive-buffer",
        (Role::ReplaceBuffer | Role::InOut, "void *") => "buffer",
        (Role::Destination, _) => "destination",
        (Role::Source, _) => "source",
        (Role::SendTag | Role::ReceiveTag, _) => "tag",
        (Role::Root, _) => "root",
        (Role::NewRequest | Role::Requests, _) => "request",
        (Role::Result | Role::Makes, _) => "result",
        (_, "MPI_Comm") => "communicator",
        (_, "MPI_Datatype") => "datatype",
        (_, "MPI_Op") => "operation",
        (_, "MPI_Status *") => "status",
        _ => return is_count.then_some("count"),
    })
}

struct Summarizer<'a> {
    study: &'a Study<'a>,
    outline: &'a Outline<'a>,
    function: usize,
}

pub(super) fn function<'a>(study: &'a Study<'a>, function: usize) -> Function {
    let (unit, outline) = (study.unit, &study.unit.outlines[function]);
    let (own, definition) = (Summarizer { study, outline, function }, outline.definition);
    let callable = unit.parsed.interface.functions.get(&definition.key);
    let (file, line) = unit.parsed.source.place(definition.offset);
    let callees = outline.calls(outline.all()).map(|(_, call)| call.callee);
    Function {
        name: definition.name.clone(),
        signature: callable.map_or_else(|| definition.name.clone(), |own| own.signature()),
        file: file.into(),
        line,
        end_line: own.end_line(0),
        not_analyzed: definition.body.as_ref().err().map(|reason| format!("{reason:#}")),
        calls: callees
            .filter(|own| !own.foreign && !own.token.is_empty())
            .map(|own| own.name.clone())
            .collect(),
        mpi_calls: unit.sites(function).filter_map(|site| own.mpi_call(site)).collect(),
        directives: outline.directives().map(|(scope, directive)| own.directive(scope, directive)).collect(),
        control_flow: unit.sites(function).filter_map(|site| own.control(site)).collect(),
        data_flow: own.data_flow(),
    }
}

impl Summarizer<'_> {
    fn line(&self, step: usize) -> u32 {
        self.study.unit.parsed.source.place(self.outline.steps[step].at).1
    }

    fn end_line(&self, scope: usize) -> u32 {
        let line = self.study.unit.parsed.source.place(self.outline.scopes[scope].end.saturating_sub(1)).1;
        line.max(self.line(self.outline.start(scope)))
    }

    fn mpi_call(&self, site: Site) -> Option<MpiUse> {
        let Study { unit, dependence, .. } = self.study;
        let call = unit.call(site).filter(|call| {
            let name = &call.callee.name;
            mpi::function(name).is_some() || (call.callee.foreign && name.starts_with("MPI_"))
        })?;
        let argument = |position| Argument {
            text: unit.written_argument(call, position),
            role: MpiCall::of(call).and_then(|call| role_name(call, position)),
            depends_on_rank: dependence.argument(site, position).is_rank(),
        };
        Some(MpiUse {
            name: call.callee.name.clone(),
            line: self.line(site.step),
            arguments: (0..call.arguments.len()).map(argument).collect(),
            loop_depth: self.outline.loops_around(site.step).count(),
            rank_condition: dependence
                .rank_guard(unit, site)
                .map(|scope| self.line(self.outline.start(scope))),
        })
    }

    fn directive(&self, scope: usize, directive: &Directive) -> DirectiveUse {
        let (outline, start) = (self.outline, self.outline.start(scope));
        let (mut variables, text) = (BTreeMap::new(), outline.steps[start].at..outline.scopes[scope].end);
        for (_, access) in
            outline.accesses(outline.steps_of(scope)).filter(|(_, own)| !text.contains(&own.place.id()))
        {
            let variable = access.place.root;
            let entry = variables.entry((&variable.name, variable.declared)).or_insert_with(|| {
                let (sharing, basis) = sharing::sharing(self.study.unit, outline, scope, variable);
                Shared { name: variable.name.clone(), sharing, basis, written: false }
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

    fn control(&self, site: Site) -> Option<Control> {
        let (outline, line) = (self.outline, self.line(site.step));
        let scope = Some(outline.steps[site.step].scope).filter(|scope| outline.start(*scope) == site.step);
        let kind = match (scope.map(|scope| &outline.scopes[scope].shape), outline.exit(site.step)) {
            (Some(Shape::Branch { is_switch: true, .. }), _) => "switch",
            (Some(Shape::Branch { .. }), _) => "if",
            (Some(Shape::Loop(_)), _) => "loop",
            (_, Some(Exit::Return(_))) => "return",
            (_, Some(Exit::Break)) => "break",
            (_, Some(Exit::Continue)) => "continue",
            (_, Some(Exit::Goto)) => "goto",
            (_, Some(Exit::Abort)) => "abort",
            _ => return None,
        };
        let origin = self.study.dependence.at(site);
        Some(Control {
            kind,
            line,
            end_line: scope.map_or(line, |scope| self.end_line(scope)),
            condition: scope
                .and_then(|scope| outline.test(scope))
                .map(|test| self.study.unit.constants.spell(test)),
            depends_on_rank: origin.is_rank(),
            depends_on_thread: origin.has(Origin::THREAD),
        })
    }

    fn data_flow(&self) -> Vec<Flow> {
        let (outline, mut flows) = (self.outline, BTreeMap::<_, Flow>::new());
        for (step, access) in outline.accesses(outline.all()) {
            let (site, line, root) =
                (Site { function: self.function, step }, self.line(step), access.place.root);
            let storage = match outline.parameter(root) {
                Some(_) => "parameter",
                None if root.name == "this" => "member",
                None if root.is_automatic() => "local",
                None => "global",
            };
            let fresh = || Flow { variable: access.place.name(), storage, ..Flow::default() };
            let flow = flows.entry((access.place.name(), root.declared)).or_insert_with(fresh);
            let is_buffer = access.by.is_some_and(|(by, position)| {
                let call = self.study.unit.mpi(site.to(by));
                call.is_some_and(|call| call.buffers().any(|own| own.position == position))
            });
            let (sets, uses) = (access.may_write(), access.reads() || access.mode == Mode::Lend);
            flow.defs.extend(sets.then_some(line));
            flow.uses.extend(uses.then_some(line));
            flow.received.extend((is_buffer && sets).then_some(line));
            flow.sent.extend((is_buffer && uses).then_some(line));
            flow.depends_on_rank |= self.study.dependence.at(site).is_rank();
        }
        flows.into_values().collect()
    }
}
