//! The outlines of one file's functions, and who calls whom.

use std::collections::{HashMap, HashSet};

use vali_front::tree::{Dispatch, Kind, Storage, Tree, Variable};
use vali_front::{Parsed, pragma};
use vali_model::Directive;

use crate::constants::{self, Constants};
use crate::mpi_call::{MpiCall, constants_for};
use crate::outline::{self, Action, Call, Mode, Outline};
use crate::place::variable_of;

/// How many variables a constant is followed through.
const HOPS: usize = 4;

/// A step of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub function: usize,
    pub step: usize,
}

impl Site {
    /// Another step of the same function.
    pub fn to(self, step: usize) -> Site {
        Site { step, ..self }
    }
}

pub struct Unit<'a> {
    pub parsed: &'a Parsed,
    pub constants: Constants<'a>,
    pub outlines: Vec<Outline<'a>>,
    /// The functions, each after those that it calls.
    pub order: Vec<usize>,
    pub callers: Vec<Vec<Site>>,
    /// How many steps may write each global, by its declaration.
    pub global_writes: HashMap<usize, usize>,
    threadprivate: HashSet<String>,
    initial: HashMap<usize, &'a Tree>,
    by_key: HashMap<&'a str, usize>,
}

fn allowed(call: Call, position: usize) -> &'static [&'static str] {
    MpiCall::of(call).map_or(&[], |own| constants_for(&own.function.parameters[position]))
}

impl<'a> Unit<'a> {
    pub fn new(parsed: &'a Parsed) -> Unit<'a> {
        let outlines =
            Vec::from_iter(parsed.functions.iter().map(|own| outline::outline(&parsed.source, own)));
        let understood = || parsed.functions.iter().enumerate().filter(|(_, own)| own.body.is_ok());
        let mut by_key = HashMap::from_iter(understood().map(|(index, own)| (&*own.key, index)));
        // A call that a template leaves open has only a name to go by.
        let mut by_name = HashMap::<&str, Vec<usize>>::new();
        understood().for_each(|(index, own)| {
            by_name.entry(own.name.rsplit(':').next().unwrap_or("")).or_default().push(index)
        });
        let mut global_writes = HashMap::new();
        for outline in &outlines {
            for (_, call) in outline.calls(outline.all()).filter(|(_, call)| call.callee.key.contains('/')) {
                if let Some([only]) = by_name.get(&*call.callee.name).map(Vec::as_slice)
                    && parsed.functions[*only].parameters.len() == call.arguments.len()
                    && !call.callee.foreign
                {
                    by_key.insert(&call.callee.key, *only);
                }
            }
            for (_, access) in outline.accesses(outline.all()) {
                if access.may_write() && !access.place.root.is_automatic() {
                    *global_writes.entry(access.place.id()).or_default() += 1;
                }
            }
        }
        let initial = parsed.globals.iter().filter_map(|tree| match &tree.kind {
            Kind::Declaration { variable, initialized: true } => {
                Some((variable.declared, tree.children.last()?))
            }
            _ => None,
        });
        let directives = parsed.source.pragmas_in(0..usize::MAX).iter().filter_map(pragma::Pragma::directive);
        let lists = directives.filter(|own| own.name == "threadprivate").filter_map(|own| own.argument);
        let mut unit = Unit {
            parsed,
            constants: Constants::new(parsed),
            order: Vec::new(),
            callers: vec![Vec::new(); outlines.len()],
            outlines,
            global_writes,
            threadprivate: lists
                .flat_map(|list| Vec::from_iter(pragma::names(&list).into_iter().map(String::from)))
                .collect(),
            initial: initial.collect(),
            by_key,
        };
        let mut is_seen = vec![false; unit.outlines.len()];
        (0..unit.outlines.len()).for_each(|function| unit.visit(function, &mut is_seen));
        unit
    }

    fn visit(&mut self, function: usize, is_seen: &mut [bool]) {
        if std::mem::replace(&mut is_seen[function], true) {
            return;
        }
        for step in self.outlines[function].all() {
            if let Some(callee) = self.callee(Site { function, step }) {
                self.callers[callee].push(Site { function, step });
                self.visit(callee, is_seen);
            }
        }
        self.order.push(function);
    }

    pub fn target(&self, call: Call) -> Option<usize> {
        self.by_key
            .get(&*call.callee.key)
            .copied()
            .filter(|_| !call.callee.foreign && call.callee.dispatch != Dispatch::Virtual)
    }

    pub fn call(&self, site: Site) -> Option<Call<'a>> {
        self.outlines[site.function].call(site.step)
    }

    /// The function of this file that a step calls.
    pub fn callee(&self, site: Site) -> Option<usize> {
        self.target(self.call(site)?)
    }

    /// Whether a step calls a function of the user's whose body is out of sight.
    pub fn calls_unseen(&self, site: Site) -> bool {
        matches!(self.outlines[site.function].steps[site.step].action, Action::IndirectCall)
            || self.call(site).is_some_and(|call| {
                !call.callee.foreign && !call.callee.token.is_empty() && self.target(call).is_none()
            })
    }

    pub fn mpi(&self, site: Site) -> Option<MpiCall<'a>> {
        MpiCall::of(self.call(site)?)
    }

    pub fn sites(&self, function: usize) -> impl Iterator<Item = Site> + use<> {
        self.outlines[function].all().map(move |step| Site { function, step })
    }

    pub fn mpi_calls(&self) -> impl Iterator<Item = (Site, MpiCall<'a>)> {
        let sites = (0..self.outlines.len()).flat_map(|function| self.sites(function));
        sites.filter_map(|site| Some((site, self.mpi(site)?)))
    }

    pub fn is_threadprivate(&self, variable: &Variable) -> bool {
        variable.layout.thread_local
            || (!variable.is_automatic() && self.threadprivate.contains(&variable.name))
    }

    pub fn main(&self) -> Option<usize> {
        self.by_key.get("main").copied()
    }

    pub fn offset(&self, site: Site) -> usize {
        self.outlines[site.function].steps[site.step].at
    }

    /// For each function, the first step at which it, or one that it calls, does what `does` says.
    pub fn first_where(&self, does: impl Fn(Site) -> bool) -> Vec<Option<Site>> {
        let mut found = vec![None; self.outlines.len()];
        for function in &self.order {
            let inner = |site: Site| if does(site) { Some(site) } else { found[self.callee(site)?] };
            found[*function] = self.sites(*function).find_map(inner);
        }
        found
    }

    /// The initializer of a global that nothing in the file changes.
    pub fn initial(&self, variable: &Variable) -> Option<&'a Tree> {
        let is_fixed = matches!(variable.storage, Storage::Global { .. })
            && !self.global_writes.contains_key(&variable.declared);
        self.initial.get(&variable.declared).copied().filter(|_| is_fixed)
    }

    /// An expression, or the one value of the variable that it names.
    pub fn resolve(&self, function: usize, mut tree: &'a Tree) -> &'a Tree {
        for _ in 0..HOPS {
            let value =
                |own| self.outlines[function].sole_value(own).map(|(_, value)| value).or(self.initial(own));
            let Some(value) = variable_of(tree).and_then(value) else { break };
            tree = value;
        }
        tree
    }

    /// An argument, or the constant that its local variable was last set to on every path to the call.
    pub fn latest(&self, site: Site, tree: &'a Tree) -> &'a Tree {
        let outline = &self.outlines[site.function];
        let value = || {
            let id = variable_of(tree).filter(|own| outline.is_local(own))?.declared;
            let (step, last) = outline.uses(id, 0..site.step).filter(|(_, own)| own.may_write()).last()?;
            let loops = outline.loops_around(site.step).filter(|scope| !outline.holds(*scope, step));
            let end = loops.last().map_or(site.step, |scope| outline.steps_of(scope).end);
            let is_lent = outline.uses(id, outline.all()).any(|(_, own)| own.mode == Mode::Lend);
            let stands = last.mode != Mode::Update
                && !is_lent
                && outline.dominates(step, site.step)
                && !outline.changes(id, step + 1..end);
            last.value.filter(|value| stands && (value.is_literal() || self.constants.name(value).is_some()))
        };
        value().unwrap_or(tree)
    }

    pub fn constant(&self, function: usize, tree: &'a Tree) -> Option<i64> {
        let once = |inner| constants::literal(self.resolve(function, inner));
        constants::fold(tree, &|inner| constants::fold(self.resolve(function, inner), &once))
    }

    /// The MPI constant that an argument is.
    pub fn named(&self, function: usize, tree: &'a Tree, allowed: &[&'static str]) -> Option<&'static str> {
        self.constants.name_among(self.resolve(function, tree), allowed)
    }

    /// Equal for two expressions that are written alike, once variables with one value are replaced.
    pub fn text(&self, function: usize, tree: &'a Tree) -> String {
        let tree = self.resolve(function, tree);
        let number = || self.constant(function, tree).map(|value| value.to_string());
        self.constants
            .name(tree)
            .map(String::from)
            .or_else(number)
            .unwrap_or_else(|| self.constants.spell(tree.bare()))
    }

    /// An argument as it is written, with MPI's constants by name.
    pub fn written_argument(&self, call: Call, position: usize) -> String {
        let (tree, allowed) = (&call.arguments[position], allowed(call, position));
        self.constants.name_among(tree, allowed).map_or_else(|| self.constants.spell(tree), String::from)
    }

    /// Whether an argument is `text`: as it is written, or as the one value of its variable.
    pub fn argument_is(&self, function: usize, call: Call<'a>, position: usize, text: &str) -> bool {
        let tree = &call.arguments[position];
        match self.named(function, tree, allowed(call, position)) {
            Some(name) => name == text,
            None => self.text(function, tree) == text || self.constants.spell(tree) == text,
        }
    }

    /// Whether a step calls a function of this name.
    pub fn calls(&self, site: Site, names: &[&str]) -> bool {
        self.call(site).is_some_and(|call| names.contains(&&*call.callee.name))
    }

    /// Every directive, with its scope.
    pub fn directives(&self) -> impl Iterator<Item = (Site, usize, &Directive)> {
        self.outlines.iter().enumerate().flat_map(|(function, outline)| {
            outline
                .directives()
                .map(move |(scope, own)| (Site { function, step: outline.start(scope) }, scope, own))
        })
    }
}
