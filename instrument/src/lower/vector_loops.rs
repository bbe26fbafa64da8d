//! Finds the loops whose floating-point result depends on whether the compiler vectorises them.
//!
//! A vectorised sum adds its terms in another order, and so rounds differently. A probe stops the vectoriser,
//! so these loops, and the functions that are inlined into them, must stay as they are written.

use std::collections::HashMap;

use vali_model::{BinaryOp, Directive};

use super::library;
use vali_front::tree::{Callee, Dispatch, Kind, Tree, Type};
use vali_front::{Definition, Source, pragma};

/// The mathematical functions whose vector forms give the same bits.
const EXACT: [&str; 12] =
    ["fabs", "fabsf", "abs", "fmin", "fminf", "fmax", "fmaxf", "min", "max", "sqrt", "floor", "ceil"];

#[derive(Default)]
pub struct VectorLoops {
    /// By the start of each loop, whether the functions that it calls change only floating-point objects.
    loops: HashMap<usize, bool>,
    /// By the offset of each function that one of them calls, the start of that loop.
    callees: HashMap<usize, usize>,
}

/// What lets the compiler round a vectorised loop differently.
#[derive(Clone, Copy, PartialEq)]
enum Licence {
    /// `omp simd`, or clang's own pragma.
    Pragma,
    FastMath,
    /// gcc keeps the order of a vectorised sum, but no longer fuses its products into it.
    Fusion,
}

fn is_loop(tree: &Tree) -> bool {
    match (&tree.kind, tree.children.last()) {
        (Kind::Do, Some(test)) => test.bare().kind != Kind::Integer(0),
        (kind, _) => matches!(kind, Kind::For { .. } | Kind::While | Kind::RangeFor),
    }
}

pub(super) fn is_branch(tree: &Tree) -> bool {
    matches!(tree.kind, Kind::If | Kind::Switch | Kind::Conditional | Kind::Elvis | Kind::And | Kind::Or)
}

/// Complex numbers and classes are among the other types.
fn may_be_floating(tree: &Tree) -> bool {
    matches!(tree.ty, Type::Float | Type::Dependent | Type::Other)
}

/// Where the variables in `tree` are declared.
pub(super) fn variables(tree: &Tree) -> impl Iterator<Item = usize> {
    tree.all().filter_map(|part| match &part.kind {
        Kind::Variable(variable) => Some(variable.declared),
        _ => None,
    })
}

/// Whether `tree` changes no integer or pointer, apart from local variables for which `is_private` holds.
pub(super) fn changes_only_floats(tree: &Tree, is_private: impl Fn(usize) -> bool) -> bool {
    tree.changed().all(|target| match &target.bare().kind {
        Kind::Variable(variable) if variable.is_automatic() && !variable.reference => {
            is_private(variable.declared)
        }
        _ => matches!(target.ty, Type::Float | Type::Dependent),
    })
}

/// Whether the iterations of a loop add to, or multiply, one floating-point object.
fn accumulates(whole: &Tree) -> bool {
    let stepped = whole.changed().map(Tree::bare).filter(|target| !may_be_floating(target));
    let varying = Vec::from_iter(stepped.filter(|target| target.children.is_empty()).flat_map(variables));
    let is_fixed = |target: &Tree| {
        variables(target).all(|declared| !whole.span.contains(&declared) && !varying.contains(&declared))
    };
    whole.all().any(|tree| {
        let ([target, value], Kind::Assign(operator)) = (&tree.children[..], &tree.kind) else {
            return false;
        };
        let reads_target = |sum: &Tree| variables(sum).any(|read| variables(target).any(|set| set == read));
        let is_sum = |part: &Tree| match part.kind {
            Kind::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div) => true,
            _ => part.callee().is_some_and(|callee| !EXACT.contains(&&*callee.name)),
        };
        let updates = operator.is_some() || value.all().any(|part| is_sum(part) && reads_target(part));
        may_be_floating(target) && updates && is_fixed(target)
    })
}

/// Whether a directive reduces an object of the loop that is not an integer, by other than comparing.
fn reduces_floats(directive: &Directive, whole: &Tree) -> bool {
    let lists = directive.arguments("reduction").filter_map(|argument| argument.split_once(':'));
    let mut names = lists
        .filter(|(operator, _)| !["min", "max"].contains(&operator.trim()))
        .flat_map(|(_, list)| pragma::names(list));
    names.any(|name| {
        whole.all().any(|tree| match &tree.kind {
            Kind::Variable(variable) if variable.name == name => {
                !tree.ty.is_followed() && variable.layout.number.is_none_or(|number| number.is_float)
            }
            _ => false,
        })
    })
}

struct Finder<'a> {
    source: &'a Source,
    by_name: HashMap<&'a str, Vec<&'a Definition>>,
    simd_only: bool,
    reassociates: bool,
    /// A function of another file may have a vector form.
    declares_simd: bool,
}

impl<'a> Finder<'a> {
    fn definitions(&self, callee: &Callee) -> Vec<&'a Definition> {
        let named = self.by_name.get(&*callee.name).into_iter().flatten().copied();
        named.filter(|definition| callee.dispatch == Dispatch::Open || definition.key == callee.key).collect()
    }

    /// The functions of this file that a loop leads to, or `None` if a call keeps it from being vectorised.
    fn inlined(&self, whole: &'a Tree, licence: Licence) -> Option<Vec<&'a Definition>> {
        let mut inlined = Vec::<&Definition>::new();
        let mut stack = vec![whole];
        while let Some(code) = stack.pop() {
            for tree in code.all() {
                let is_inner_loop = is_loop(tree) && !std::ptr::eq(tree, whole);
                if matches!(tree.kind, Kind::Throw | Kind::Assembly)
                    || (is_inner_loop && licence != Licence::Pragma)
                {
                    return None;
                }
                if tree.kind != Kind::Call {
                    continue;
                }
                // In a template, what is called may be a lambda, which is inlined like any function.
                let Some(callee) = tree.callee() else {
                    (tree.ty == Type::Dependent).then_some(())?;
                    continue;
                };
                let definitions = self.definitions(callee);
                let is_inline = match callee.dispatch {
                    Dispatch::Virtual => false,
                    Dispatch::Direct if callee.foreign || library::is_builtin(&callee.name) => {
                        let is_method = !tree.children[0].bare().children.is_empty();
                        let is_arithmetic = may_be_floating(tree) || EXACT.contains(&&*callee.name);
                        !callee.name.starts_with("MPI_")
                            && (is_method || is_arithmetic || library::is_builtin(&callee.name))
                    }
                    Dispatch::Direct => !definitions.is_empty() || self.declares_simd,
                    _ => !callee.name.starts_with("MPI_") && callee.name != "operator<<",
                };
                is_inline.then_some(())?;
                for definition in definitions {
                    if inlined.iter().all(|known| known.offset != definition.offset) {
                        inlined.push(definition);
                        stack.extend(&definition.body);
                    }
                }
            }
        }
        Some(inlined)
    }

    /// The functions that are inlined into the loop `whole`, if it is one that must stay as it is.
    fn examine(&self, whole: &'a Tree) -> Option<Vec<&'a Definition>> {
        let (source, dialect) = (self.source, self.source.dialect);
        let pragmas = source.pragmas_in(source.before(whole.span.start)..whole.span.start);
        let simd = pragmas.iter().filter(|_| dialect.openmp || self.simd_only).find_map(|pragma| {
            pragma.directive().filter(|directive| directive.is("simd") || directive.is("loop"))
        });
        let is_hinted =
            dialect.is_clang && pragmas.iter().any(|pragma| pragma.text.starts_with("clang loop"));
        let licence = match () {
            _ if simd.is_some() || is_hinted => Licence::Pragma,
            _ if self.reassociates => Licence::FastMath,
            _ if dialect.has_fma && !dialect.is_clang => Licence::Fusion,
            _ => return None,
        };
        let leaves_early = |tree: &Tree| match tree.kind {
            Kind::Break => licence != Licence::Pragma && !whole.all().any(|part| part.kind == Kind::Switch),
            _ => matches!(tree.kind, Kind::Return | Kind::Goto(_) | Kind::ComputedGoto | Kind::Label(_)),
        };
        let inlined = self.inlined(whole, licence).filter(|_| !whole.all().any(leaves_early))?;
        let bodies = || inlined.iter().flat_map(|definition| &definition.body);
        let code = || bodies().chain([whole]).flat_map(Tree::all);
        let updates_outside = |body: &Tree| {
            body.all().any(|tree| {
                let is_outside =
                    |target: &Tree| variables(target).all(|declared| !body.span.contains(&declared));
                matches!(tree.kind, Kind::Assign(Some(_)))
                    && may_be_floating(tree)
                    && is_outside(&tree.children[0])
            })
        };
        let sums = accumulates(whole)
            || simd.is_some_and(|directive| reduces_floats(&directive, whole))
            || (licence != Licence::Fusion && bodies().any(updates_outside));
        // The vector forms of `sin` and its like, and of a division, are approximations of their own.
        let approximates = |tree: &Tree| {
            let is_inexact = |callee: &Callee| callee.foreign && !EXACT.contains(&&*callee.name);
            let is_function = tree.children.first().is_some_and(|target| target.bare().children.is_empty());
            let is_division =
                matches!(tree.kind, Kind::Binary(BinaryOp::Div) | Kind::Assign(Some(BinaryOp::Div)));
            let has_single = || {
                tree.all().any(|part| matches!(&part.kind, Kind::Variable(variable) if variable.layout.number.is_some_and(|number| number.is_float && number.bytes == 4)))
            };
            tree.ty == Type::Float
                && ((is_function && tree.callee().is_some_and(is_inexact)) || (is_division && has_single()))
        };
        let multiplies = |tree: &Tree| tree.kind == Kind::Binary(BinaryOp::Mul) && may_be_floating(tree);
        let is_sensitive = match licence {
            Licence::Fusion => sums && code().any(multiplies) && !code().any(is_branch),
            _ => sums || (self.reassociates && code().any(approximates)),
        };
        is_sensitive.then_some(inlined)
    }
}

impl VectorLoops {
    /// With `simd_only`, `simd` directives count although OpenMP is off.
    pub fn find(source: &Source, definitions: &[Definition], simd_only: bool) -> VectorLoops {
        let mut found = VectorLoops::default();
        if !source.dialect.optimizes {
            return found;
        }
        let has_pragma = |start: &str, words: &[&str]| {
            let mut texts = source.pragmas_in(0..usize::MAX).iter().map(|pragma| &pragma.text);
            texts.any(|text| text.starts_with(start) && words.iter().any(|word| text.contains(word)))
        };
        let mut finder = Finder {
            source,
            by_name: HashMap::new(),
            simd_only,
            reassociates: source.dialect.reassociates
                || has_pragma("GCC optimize", &["fast", "associative", "unsafe-math"])
                || has_pragma("clang fp", &["reassociate"]),
            declares_simd: has_pragma("omp declare", &["simd"]),
        };
        for definition in definitions {
            let name = definition.name.rsplit("::").next().unwrap_or_default();
            let name = if definition.is_lambda { "operator()" } else { name };
            finder.by_name.entry(name).or_default().push(definition);
        }
        let bodies = definitions.iter().flat_map(|definition| &definition.body);
        for whole in bodies.flat_map(Tree::all).filter(|tree| is_loop(tree)) {
            let Some(inlined) = finder.examine(whole) else { continue };
            let mut bodies = inlined.iter().flat_map(|definition| &definition.body);
            found.loops.insert(whole.span.start, bodies.all(|body| changes_only_floats(body, |_| true)));
            // A lambda that is written in the loop is a part of it.
            let lambdas = definitions.iter().filter(|definition| whole.span.contains(&definition.offset));
            for definition in inlined.into_iter().chain(lambdas) {
                found.callees.entry(definition.offset).or_insert(whole.span.start);
            }
        }
        found
    }

    pub fn has(&self, tree: &Tree) -> bool {
        is_loop(tree) && self.loops.contains_key(&tree.span.start)
    }

    /// Whether the functions that one of these loops calls change only floating-point objects.
    pub(super) fn has_simple_callees(&self, tree: &Tree) -> bool {
        self.loops.get(&tree.span.start) == Some(&true)
    }

    /// The start of one of these loops that calls the function.
    pub fn caller_of(&self, definition: &Definition) -> Option<usize> {
        self.callees.get(&definition.offset).copied()
    }
}
