//! The state of a walk through a function: its call stack, what each object holds, and the facts found so far.
//! The neighbouring files add the methods that walk statements, loops, expressions and calls.
//!
//! Each statement is walked once for each call of its function, in source order. Both arms of a condition are
//! walked, and their values joined.

use std::collections::{BTreeSet, HashMap};

use vali_front::Source;
use vali_front::tree::{Storage, Variable};
use vali_model::BinaryOp;
use vali_model::access_path::{AccessPath, Root};

use super::bound::Bounds;
use super::definitions::Definitions;
use super::usage::{Fact, InputRole, Usage};
use super::value::{Lvalue, SymbolicValue};

/// A cast's type shows in its first few words, so no more are kept for one object.
const MAX_CAST_WORDS: usize = 16;

/// A call that is being walked.
pub(super) struct Frame<'a> {
    pub source: &'a Source,
    /// The key of the called function.
    pub key: &'a str,
    /// Tells its local variables from those of other calls.
    pub number: usize,
    pub this: SymbolicValue,
    /// What each reference is bound to, by the offset of its declaration.
    pub references: HashMap<usize, Lvalue>,
    /// The join of what the `return` statements so far give.
    pub result: Option<SymbolicValue>,
}

pub struct Walker<'a> {
    pub(super) definitions: &'a Definitions<'a>,
    pub(super) usage: Usage,
    /// What each object holds that the code has set.
    pub(super) values: HashMap<AccessPath, SymbolicValue>,
    /// The objects that the code has surely set, so that reading such an object is not reading an input.
    pub(super) overwritten: BTreeSet<AccessPath>,
    pub(super) frames: Vec<Frame<'a>>,
    /// How many conditions and loops enclose the code that is being walked. At 0, it surely runs.
    pub(super) guard_depth: usize,
    /// How many expressions have been walked.
    pub(super) steps: usize,
    /// The last number that was given to a call, an allocation or a temporary object.
    last_number: usize,
}

impl<'a> Walker<'a> {
    pub fn new(definitions: &'a Definitions<'a>) -> Walker<'a> {
        Walker {
            definitions,
            usage: Usage::default(),
            values: HashMap::new(),
            overwritten: BTreeSet::new(),
            frames: Vec::new(),
            guard_depth: 0,
            steps: 0,
            last_number: 0,
        }
    }

    /// Forgets which single values the calls so far have written in the objects that they made. Call it before
    /// the walk of the function under test, so that it is not credited with the work of a constructor.
    pub fn forget_setup_writes(&mut self) {
        for (path, fact) in &mut self.usage.facts {
            if path.is_internal() && !path.is_elements() {
                fact.is_written = false;
            }
        }
    }

    pub fn finish(mut self) -> Usage {
        self.usage.merge_alternatives();
        self.usage
    }

    pub(super) fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    /// The source of the function that is being walked.
    pub(super) fn source(&self) -> &'a Source {
        self.frames[self.frames.len() - 1].source
    }

    /// Walks code that may run any number of times, or not at all.
    pub(super) fn guarded<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        self.guard_depth += 1;
        let result = walk(self);
        self.guard_depth -= 1;
        result
    }

    pub(super) fn path_of(&self, variable: &Variable) -> AccessPath {
        match variable.storage {
            Storage::Global { .. } | Storage::Foreign => {
                AccessPath::global(&format!("{}{}", variable.scope, variable.name))
            }
            _ => {
                let call = self.frames.last().map_or(0, |frame| frame.number);
                AccessPath::new(Root::Local { call, declared: variable.declared })
            }
        }
    }

    pub(super) fn bind(&mut self, reference: &Variable, object: Lvalue) {
        if let Some(frame) = self.frames.last_mut() {
            frame.references.insert(reference.declared, object);
        }
    }

    pub(super) fn fact(&mut self, path: &AccessPath) -> &mut Fact {
        self.usage.facts.entry(path.clone()).or_default()
    }

    pub(super) fn add_role<'p>(&mut self, paths: impl IntoIterator<Item = &'p AccessPath>, role: InputRole) {
        for path in paths {
            self.fact(path).roles.insert(role);
        }
    }

    /// Notes that `value` is compared with `literal`, which makes the literal worth trying for its sources.
    pub(super) fn note_comparison(&mut self, value: &SymbolicValue, literal: &str) {
        for path in &value.sources {
            self.fact(path).literals.insert(literal.into());
        }
    }

    /// Notes that the source text at `span` spells the type of a pointer to `target`.
    pub(super) fn note_cast(&mut self, target: &AccessPath, span: std::ops::Range<usize>) {
        let source = self.source();
        let words = &mut self.fact(target).cast_to;
        words.extend(source.names(&span).take(MAX_CAST_WORDS.saturating_sub(words.len())));
    }

    /// The element `pointer[index]`. The pointer's target must then be long enough to have it.
    pub(super) fn element(&mut self, pointer: SymbolicValue, index: &Bounds) -> Option<Lvalue> {
        let pointer = pointer.into_pointer();
        let path = pointer.target?;
        let index = pointer.bounds.apply(BinaryOp::Add, index);
        for symbol in index.high_symbols() {
            let fact = self.fact(symbol);
            fact.roles.insert(InputRole::Index);
            fact.indexes.insert(path.clone());
        }
        let fact = self.fact(&path);
        match (index.high.as_ref().map(|high| high.shifted(1)), &fact.extent) {
            (Some(needed), Some(known)) => fact.extent = Some(known.upper_bound(&needed)),
            (Some(needed), None) => fact.extent = Some(needed),
            (None, _) => fact.is_unbounded = true,
        }
        Some(Lvalue { path, index })
    }

    pub(super) fn load(&mut self, path: &AccessPath) -> SymbolicValue {
        self.fact(path).is_read |= !self.overwritten.contains(path);
        match self.values.get(path) {
            Some(value) => value.clone(),
            // A test can't set the code's own objects, so no bound may be stated in terms of such an object.
            None if path.is_internal() => {
                SymbolicValue { input: Some(path.clone()), ..SymbolicValue::default() }
            }
            None => SymbolicValue::initial(path),
        }
    }

    pub(super) fn store(&mut self, path: &AccessPath, value: SymbolicValue) {
        self.fact(path).is_written = true;
        if let Some(target) = &value.target {
            self.usage.pointers.insert(path.clone(), target.clone());
        }
        // All elements share a path, so a store to one of them never replaces what the path holds.
        let replaces = self.guard_depth == 0 && !path.is_elements();
        if replaces {
            self.overwritten.insert(path.clone());
        }
        let value = match self.values.get(path).cloned() {
            _ if replaces => value,
            Some(old) => self.either(&old, &value),
            // The input may still hold its initial value, which is the value that a test chooses.
            None if !path.is_internal() && value.target.is_none() => return,
            None => value,
        };
        self.values.insert(path.clone(), value);
    }

    /// A value that is either `first` or `second`. Only the input of `first` is followed from here on, so the
    /// input of `second` is noted in [`Usage::alternatives`].
    pub(super) fn either(&mut self, first: &SymbolicValue, second: &SymbolicValue) -> SymbolicValue {
        let targets = first.target.as_ref().zip(second.target.as_ref());
        if let Some((followed, other)) = targets.or(first.input.as_ref().zip(second.input.as_ref()))
            && followed != other
            && !followed.is_internal()
            && !other.is_internal()
        {
            self.usage.alternatives.insert((followed.clone(), other.clone()));
        }
        first.joined(second)
    }
}
