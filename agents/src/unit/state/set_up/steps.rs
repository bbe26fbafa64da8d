//! Lists the statements that run before a call, as *steps*, and keeps those that the call depends on. That is a backward
//! slice. The branches and loops around the call are left out, so the steps lead up to its first run.

use std::collections::{BTreeMap, BTreeSet};

use vali_front::lexer::Span;
use vali_front::tree::{Kind, Storage, Tree, Type, UnaryOp};
use vali_model::interface::{CType, TypeShape};

use super::frames::Frame;
use super::globals::GlobalUse;

/// The harness does the work of these functions, so a statement that calls one is no step.
const DONE_BY_HARNESS: [&str; 3] = ["MPI_Init", "MPI_Init_thread", "MPI_Finalize"];
/// These change what later calls do, though they change no variable of the program's.
const SEEDING: [&str; 3] = ["srand", "srand48", "srandom"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    /// A parameter or a local variable, by the position of its frame and its name. The object is named `this`.
    Local(usize, String),
    /// A global, by its name without a scope.
    Global(String),
}

pub enum StepForm<'a> {
    /// A statement with its semicolon.
    Statement(Span),
    /// A call, out of the condition of a statement that only handles its failure.
    Call(Span),
    /// One variable of a declaration.
    Declarator { ty: Span, declarator: Span },
    /// Gives a parameter or the object of the next frame its value. The object has no `ty`.
    Binding { variable: Variable, ty: Option<&'a CType>, value: &'a Tree },
    /// A statement that may jump elsewhere.
    Jump,
}

pub struct Step<'a> {
    /// The position of the frame that its code is in.
    pub frame: usize,
    pub form: StepForm<'a>,
    pub named: BTreeSet<Variable>,
    pub changed: BTreeSet<Variable>,
    /// What the functions that it calls do.
    pub callees: GlobalUse,
    is_seeding: bool,
}

/// Gives what the calls in a span of a frame do with globals.
pub type CalleesAt<'a> = &'a dyn Fn(&Frame, &Span) -> GlobalUse;

pub struct Steps<'a> {
    pub frames: &'a [Frame<'a>],
    pub steps: Vec<Step<'a>>,
    /// The parameters that stand for a variable of their caller.
    aliases: BTreeMap<Variable, Variable>,
    /// The variables that each pointer or reference may lead into.
    targets: BTreeMap<Variable, BTreeSet<Variable>>,
}

fn holds(tree: &Tree, call: &Tree) -> bool {
    tree.span.start <= call.span.start && call.span.end <= tree.span.end
}

/// Whether control may leave `statement` other than at its end.
fn may_jump(statement: &Tree, is_in_loop: bool) -> bool {
    let is_loop =
        matches!(statement.kind, Kind::For { .. } | Kind::RangeFor | Kind::While | Kind::Do | Kind::Switch);
    match statement.kind {
        Kind::Return | Kind::Goto(_) | Kind::ComputedGoto => true,
        Kind::Break | Kind::Continue => !is_in_loop,
        Kind::Lambda { .. } => false,
        _ => statement.children.iter().any(|child| may_jump(child, is_in_loop || is_loop)),
    }
}

fn calls_one_of(tree: &Tree, names: &[&str]) -> bool {
    tree.all().filter_map(Tree::callee).any(|callee| names.contains(&&*callee.name))
}

/// The objects that `tree` may change. An object that it passes by a pointer counts unless that is a pointer to `const`.
fn changed_objects(tree: &Tree) -> impl Iterator<Item = &Tree> {
    let arguments =
        tree.all().filter(|part| part.kind == Kind::Call).flat_map(|call| call.children.iter().skip(1));
    let objects =
        tree.all().filter(|part| matches!(part.kind, Kind::Method(_))).flat_map(|method| &method.children);
    let pointers = arguments.chain(objects).filter(|passed| passed.ty.points());
    let (writable, constant): (Vec<&Tree>, Vec<&Tree>) =
        pointers.partition(|passed| passed.ty == Type::Pointer { writable: true });
    let is_only_read = move |object: &Tree| {
        let is_its_address = |pointer: &Tree| {
            pointer.kind == Kind::Unary(UnaryOp::Address)
                && pointer.children.iter().any(|operand| std::ptr::eq(operand, object))
        };
        constant.iter().any(|pointer| is_its_address(pointer.bare()))
    };
    tree.changed().filter(move |object| !is_only_read(object)).chain(writable)
}

impl<'a> Steps<'a> {
    pub fn before_call(frames: &'a [Frame<'a>], callees_at: CalleesAt) -> Option<Steps<'a>> {
        let mut steps =
            Steps { frames, steps: Vec::new(), aliases: BTreeMap::new(), targets: BTreeMap::new() };
        for (position, frame) in frames.iter().enumerate() {
            steps.descend(position, frame.body, callees_at);
            if position + 1 < frames.len() {
                steps.bind_parameters(position, callees_at)?;
            }
        }
        Some(steps)
    }

    /// The variable that `name` stands for in a frame.
    pub fn local(&self, frame: usize, name: &str) -> Variable {
        let variable = Variable::Local(frame, name.into());
        self.aliases.get(&variable).cloned().unwrap_or(variable)
    }

    /// The variable that `tree` is or declares.
    pub fn variable(&self, frame: usize, tree: &Tree) -> Option<Variable> {
        let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &tree.kind else { return None };
        match variable.storage {
            Storage::Foreign => None,
            Storage::Global { .. } => Some(Variable::Global(variable.name.clone())),
            Storage::Automatic | Storage::StaticLocal(_) => Some(self.local(frame, &variable.name)),
        }
    }

    fn variables_in(&self, frame: usize, tree: &Tree) -> BTreeSet<Variable> {
        tree.all().filter_map(|part| self.variable(frame, part)).collect()
    }

    /// `variables`, and those that they may lead into.
    fn with_targets(&self, mut variables: BTreeSet<Variable>) -> BTreeSet<Variable> {
        let mut waiting = Vec::from_iter(variables.iter().cloned());
        while let Some(variable) = waiting.pop() {
            let targets = self.targets.get(&variable).into_iter().flatten();
            waiting.extend(targets.filter(|target| variables.insert((*target).clone())).cloned());
        }
        variables
    }

    /// Notes that `pointer` may lead into the arrays, the objects and the addressed variables in `value`.
    fn note_targets(&mut self, frame: usize, pointer: Variable, value: &Tree) {
        let compound = value.all().filter(|part| matches!(part.ty, Type::Pointer { .. } | Type::Other));
        let roots = compound.chain(value.changed()).filter_map(|part| self.variable(frame, part.root()?));
        let roots = Vec::from_iter(roots);
        self.targets.entry(pointer).or_default().extend(roots);
    }

    fn add(&mut self, frame: usize, form: StepForm<'a>, tree: &Tree, callees_at: CalleesAt) {
        let mut changed = BTreeSet::new();
        let mut changed_in_depth = BTreeSet::new();
        for object in changed_objects(tree) {
            changed_in_depth.extend(object.root().and_then(|root| self.variable(frame, root)));
        }
        for part in tree.all() {
            let (pointer, value) = match (&part.kind, &part.children[..]) {
                (Kind::Declaration { variable, initialized }, children) => {
                    changed.extend(self.variable(frame, part));
                    let may_point =
                        variable.reference || matches!(part.ty, Type::Pointer { .. } | Type::Other);
                    (Some(part), children.last().filter(|_| *initialized && may_point))
                }
                (Kind::Assign(None), [target, value]) if target.ty.points() => (target.root(), Some(value)),
                _ => continue,
            };
            if let Some((pointer, value)) = pointer.and_then(|root| self.variable(frame, root)).zip(value) {
                self.note_targets(frame, pointer, value);
            }
        }
        let callees = callees_at(&self.frames[frame], &tree.span);
        changed.extend(self.with_targets(changed_in_depth));
        changed.extend(callees.changed.iter().cloned().map(Variable::Global));
        if let StepForm::Binding { variable, .. } = &form {
            changed = [variable.clone()].into();
        }
        let is_seeding = calls_one_of(tree, &SEEDING);
        self.steps.push(Step {
            frame,
            form,
            named: self.variables_in(frame, tree),
            changed,
            callees,
            is_seeding,
        });
    }

    fn add_declarations(&mut self, frame: usize, statement: &'a Tree, callees_at: CalleesAt) {
        let source = self.frames[frame].source();
        let mut ty = None;
        for declaration in &statement.children {
            let Kind::Declaration { variable, .. } = &declaration.kind else { continue };
            let mut first = source.token_from(variable.declared);
            while matches!(source.token(first.wrapping_sub(1)), b"*" | b"&" | b"(") {
                first -= 1;
            }
            let ty = ty.get_or_insert(source.span_of(source.token_from(statement.span.start)..first)).clone();
            let declarator = source.tokens[first].start..declaration.span.end;
            self.add(frame, StepForm::Declarator { ty, declarator }, declaration, callees_at);
        }
    }

    fn add_statement(&mut self, frame: usize, statement: &'a Tree, callees_at: CalleesAt) {
        let span = statement.span.start..self.frames[frame].source().statement_end(statement);
        let tested_call = match (&statement.kind, &statement.children[..]) {
            (Kind::If, [condition, _]) => condition.all().find(|part| part.kind == Kind::Call),
            _ => None,
        };
        match tested_call {
            _ if calls_one_of(statement, &DONE_BY_HARNESS) => {}
            _ if statement.kind == Kind::Declarations => self.add_declarations(frame, statement, callees_at),
            _ if !may_jump(statement, false) => {
                self.add(frame, StepForm::Statement(span), statement, callees_at)
            }
            Some(call) => self.add(frame, StepForm::Call(call.span.clone()), call, callees_at),
            // A branch that ends with a jump has not been taken, since the call has run.
            None if statement.kind == Kind::If && statement.children.len() == 2 => {
                let branch = &statement.children[1];
                let last = branch.children.last().filter(|_| branch.kind == Kind::Compound).unwrap_or(branch);
                if !matches!(last.kind, Kind::Return | Kind::Goto(_) | Kind::Break | Kind::Continue) {
                    self.add(frame, StepForm::Jump, statement, callees_at);
                }
            }
            None => self.add(frame, StepForm::Jump, statement, callees_at),
        }
    }

    /// Adds the statements of `tree` that come before the frame's call.
    fn descend(&mut self, frame: usize, tree: &'a Tree, callees_at: CalleesAt) {
        let call = self.frames[frame].call;
        let Some(position) = tree.children.iter().position(|child| holds(child, call)) else { return };
        let earlier = match tree.kind {
            Kind::Compound => position,
            Kind::For { init: true, .. } | Kind::Headed => position.min(1),
            _ if tree.is_simple() => return,
            _ => 0,
        };
        for statement in &tree.children[..earlier] {
            match tree.kind {
                Kind::For { .. } if statement.kind != Kind::Declarations => {
                    self.add(frame, StepForm::Call(statement.span.clone()), statement, callees_at);
                }
                _ => self.add_statement(frame, statement, callees_at),
            }
        }
        self.descend(frame, &tree.children[position], callees_at);
    }

    /// Gives the parameters and the object of the frame after `caller` their values.
    fn bind_parameters(&mut self, caller: usize, callees_at: CalleesAt) -> Option<()> {
        let (frame, callee) = (self.frames[caller], self.frames[caller + 1]);
        let parameters = &callee.parsed.interface.functions.get(&callee.definition.key)?.parameters;
        let arguments =
            frame.arguments().zip(parameters).map(|(value, named)| (&*named.name, Some(&named.ty), value));
        for (name, ty, value) in
            frame.object().map(|object| ("this", None, object)).into_iter().chain(arguments)
        {
            let variable = Variable::Local(caller + 1, name.into());
            let is_named =
                |target: &Tree| matches!(&target.bare().kind, Kind::Variable(named) if named.name == name);
            let is_shared = ty.is_none_or(|ty| matches!(ty.shape, TypeShape::Reference(_)));
            let is_as_given = is_shared || !callee.body.changed().any(is_named);
            // An implicit conversion has the span of its operand. Any other cast changes the meaning.
            let plain = Some(value.bare()).filter(|bare| is_as_given && bare.span == value.span);
            match plain
                .and_then(|bare| self.variable(caller, bare))
                .filter(|given| matches!(given, Variable::Local(..)))
            {
                Some(given) => _ = self.aliases.insert(variable, given),
                None => {
                    self.note_targets(caller, variable.clone(), value);
                    self.add(caller, StepForm::Binding { variable, ty, value }, value, callees_at);
                }
            }
        }
        Some(())
    }

    /// Keeps the steps that the last frame's call depends on, and returns all the variables that they and the call name.
    /// `callee` is what the called function does with globals.
    pub fn keep_needed(&mut self, callee: &GlobalUse) -> BTreeSet<Variable> {
        let last = self.frames.len() - 1;
        let mut named = self.variables_in(last, self.frames[last].call);
        let mut needed = self.with_targets(named.clone());
        needed.extend(callee.named.iter().cloned().map(Variable::Global));
        let mut kept = Vec::new();
        for step in std::mem::take(&mut self.steps).into_iter().rev() {
            if step.is_seeding || !step.changed.is_disjoint(&needed) {
                needed.extend(self.with_targets(step.named.clone()));
                needed.extend(step.callees.named.iter().cloned().map(Variable::Global));
                named.extend(step.named.iter().cloned());
                if let StepForm::Binding { variable, .. } = &step.form {
                    named.insert(variable.clone());
                }
                kept.push(step);
            }
        }
        kept.reverse();
        self.steps = kept;
        named
    }
}
