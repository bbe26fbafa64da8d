//! Finds the loops whose floating-point result depends on whether the compiler vectorises them.
//!
//! A vectorised sum adds its terms in another order, and so rounds differently. A probe stops the vectoriser,
//! so these loops, and the functions that are inlined into them, must stay as they are written.

use std::collections::HashMap;

use vali_front::tree::{Callee, Dispatch, Kind, Tree, Type};
use vali_front::{Definition, Source, pragma};
use vali_model::{BinaryOp, Directive, mpi};

use super::library;
use super::trees::{changes_only_floats, is_branch, is_loop, variables_in};

/// The mathematical functions whose vector forms give the same bits.
const EXACT: [&str; 12] =
    ["fabs", "fabsf", "abs", "fmin", "fminf", "fmax", "fmaxf", "min", "max", "sqrt", "floor", "ceil"];

/// The loops of a file that must get no probes, and the functions that they call.
#[derive(Default)]
pub struct VectorLoops {
    /// By the start of each loop, whether the functions that it calls change only floating-point objects.
    loops: HashMap<usize, bool>,
    /// By the offset of each function that such a loop calls, the start of that loop.
    callees: HashMap<usize, usize>,
}

/// What lets the compiler round a vectorised loop differently.
#[derive(Clone, Copy, PartialEq)]
enum RoundingCause {
    /// `omp simd`, or clang's own pragma.
    Pragma,
    /// An option or pragma such as `-ffast-math`.
    FastMath,
    /// gcc keeps the order of a vectorised sum, but no longer fuses its products into it.
    Fusion,
}

/// Complex numbers and classes may be floating too, and have the type [`Type::Other`].
fn may_be_floating(tree: &Tree) -> bool {
    matches!(tree.ty, Type::Float | Type::Dependent | Type::Other)
}

/// Whether the iterations of the loop `whole` add to, or multiply, one and the same floating-point object.
fn accumulates(whole: &Tree) -> bool {
    let stepped = whole.changed().map(Tree::bare).filter(|target| !may_be_floating(target));
    let varying: Vec<_> =
        stepped.filter(|target| target.children.is_empty()).flat_map(variables_in).collect();
    let is_fixed = |target: &Tree| {
        variables_in(target).all(|declared| !whole.span.contains(&declared) && !varying.contains(&declared))
    };
    whole.all().any(|tree| {
        let ([target, value], Kind::Assign(operator)) = (&tree.children[..], &tree.kind) else {
            return false;
        };
        let reads_target =
            |sum: &Tree| variables_in(sum).any(|read| variables_in(target).any(|set| set == read));
        let is_sum = |part: &Tree| match part.kind {
            Kind::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div) => true,
            _ => part.callee().is_some_and(|callee| !EXACT.contains(&&*callee.name)),
        };
        let updates = operator.is_some() || value.all().any(|part| is_sum(part) && reads_target(part));
        may_be_floating(target) && updates && is_fixed(target)
    })
}

/// Whether a directive has a reduction, other than `min` or `max`, of a variable of the loop that is no
/// integer.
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

/// Whether the body of a function has a compound assignment to a floating-point object that it doesn't
/// declare.
fn updates_outer_float(body: &Tree) -> bool {
    let is_outside = |target: &Tree| variables_in(target).all(|declared| !body.span.contains(&declared));
    body.all().any(|tree| {
        matches!(tree.kind, Kind::Assign(Some(_))) && may_be_floating(tree) && is_outside(&tree.children[0])
    })
}

/// Whether the vector form of an operation is an approximation of its own. That holds for `sin` and its like,
/// and for a division of `float`s.
fn is_approximated(tree: &Tree) -> bool {
    let is_inexact = |callee: &Callee| callee.foreign && !EXACT.contains(&&*callee.name);
    let is_function = tree.children.first().is_some_and(|target| target.bare().children.is_empty());
    let is_division = matches!(tree.kind, Kind::Binary(BinaryOp::Div) | Kind::Assign(Some(BinaryOp::Div)));
    let is_single_precision = |part: &Tree| match &part.kind {
        Kind::Variable(variable) => {
            variable.layout.number.is_some_and(|number| number.is_float && number.bytes == 4)
        }
        _ => false,
    };
    tree.ty == Type::Float
        && ((is_function && tree.callee().is_some_and(is_inexact))
            || (is_division && tree.all().any(is_single_precision)))
}

/// What is known of a file for judging its loops.
struct Finder<'a> {
    source: &'a Source,
    /// The file's functions, by unqualified name.
    by_name: HashMap<&'a str, Vec<&'a Definition>>,
    simd_only: bool,
    /// An option or a pragma lets the compiler reorder floating-point arithmetic.
    reassociates: bool,
    /// The file has `omp declare simd`, so a function of another file may have a vector form.
    declares_simd: bool,
}

impl<'a> Finder<'a> {
    /// The functions of this file that a call may enter.
    fn definitions(&self, callee: &Callee) -> Vec<&'a Definition> {
        let named = self.by_name.get(&*callee.name).into_iter().flatten().copied();
        named.filter(|definition| callee.dispatch == Dispatch::Open || definition.key == callee.key).collect()
    }

    /// The functions of this file that the loop `whole` calls, directly or not. `None` means that something
    /// in the loop or in those functions keeps it from being vectorised.
    fn inlined(&self, whole: &'a Tree, cause: RoundingCause) -> Option<Vec<&'a Definition>> {
        let mut inlined = Vec::<&Definition>::new();
        let mut stack = vec![whole];
        while let Some(code) = stack.pop() {
            for tree in code.all() {
                let is_inner_loop = is_loop(tree) && !std::ptr::eq(tree, whole);
                if matches!(tree.kind, Kind::Throw | Kind::Assembly)
                    || (is_inner_loop && cause != RoundingCause::Pragma)
                {
                    return None;
                }
                if tree.kind != Kind::Call {
                    continue;
                }
                // In a template, what is called may be a lambda, which is inlined like any function.
                let Some(callee) = tree.callee() else {
                    if tree.ty != Type::Dependent {
                        return None;
                    }
                    continue;
                };
                let definitions = self.definitions(callee);
                let is_inline = match callee.dispatch {
                    Dispatch::Virtual => false,
                    Dispatch::Direct if callee.foreign || library::is_builtin(&callee.name) => {
                        let is_method = !tree.children[0].bare().children.is_empty();
                        let is_arithmetic = may_be_floating(tree) || EXACT.contains(&&*callee.name);
                        !mpi::is_mpi_name(&callee.name)
                            && (is_method || is_arithmetic || library::is_builtin(&callee.name))
                    }
                    Dispatch::Direct => !definitions.is_empty() || self.declares_simd,
                    _ => !mpi::is_mpi_name(&callee.name) && callee.name != "operator<<",
                };
                if !is_inline {
                    return None;
                }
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
        let source = self.source;
        let dialect = self.source.dialect;
        let pragmas = source.pragmas_in(source.before(whole.span.start)..whole.span.start);
        let simd = pragmas.iter().filter(|_| dialect.openmp || self.simd_only).find_map(|pragma| {
            pragma.directive().filter(|directive| directive.is("simd") || directive.is("loop"))
        });
        let is_hinted =
            dialect.is_clang && pragmas.iter().any(|pragma| pragma.text.starts_with("clang loop"));
        let cause = match () {
            _ if simd.is_some() || is_hinted => RoundingCause::Pragma,
            _ if self.reassociates => RoundingCause::FastMath,
            _ if dialect.has_fma && !dialect.is_clang => RoundingCause::Fusion,
            _ => return None,
        };
        let leaves_early = |tree: &Tree| match tree.kind {
            Kind::Break => {
                cause != RoundingCause::Pragma && !whole.all().any(|part| part.kind == Kind::Switch)
            }
            _ => matches!(tree.kind, Kind::Return | Kind::Goto(_) | Kind::ComputedGoto | Kind::Label(_)),
        };
        let inlined = self.inlined(whole, cause).filter(|_| !whole.all().any(leaves_early))?;
        let bodies = || inlined.iter().flat_map(|definition| &definition.body);
        let code = || bodies().chain([whole]).flat_map(Tree::all);
        let sums = accumulates(whole)
            || simd.is_some_and(|directive| reduces_floats(&directive, whole))
            || (cause != RoundingCause::Fusion && bodies().any(updates_outer_float));
        let multiplies = |tree: &Tree| tree.kind == Kind::Binary(BinaryOp::Mul) && may_be_floating(tree);
        let is_sensitive = match cause {
            RoundingCause::Fusion => sums && code().any(multiplies) && !code().any(is_branch),
            _ => sums || (self.reassociates && code().any(is_approximated)),
        };
        is_sensitive.then_some(inlined)
    }
}

impl VectorLoops {
    /// Examines every loop in `definitions`. With `simd_only`, `simd` directives count although OpenMP is
    /// off.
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

    /// Whether `tree` is a loop that must stay as it is.
    pub fn has(&self, tree: &Tree) -> bool {
        is_loop(tree) && self.loops.contains_key(&tree.span.start)
    }

    /// Whether the functions that one of these loops calls change only floating-point objects.
    pub fn has_simple_callees(&self, tree: &Tree) -> bool {
        self.loops.get(&tree.span.start) == Some(&true)
    }

    /// The start of a loop that must stay as it is and calls the function. The function may have no probes
    /// then.
    pub fn caller_of(&self, definition: &Definition) -> Option<usize> {
        self.callees.get(&definition.offset).copied()
    }
}
