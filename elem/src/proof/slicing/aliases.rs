//! A pointer analysis by unification, in the manner of Steensgaard. It sorts objects into alias sets, so that
//! one pointer only ever points into one set, and finds the sets that may change out of sight.
//!
//! ```c
//! int *p = c ? &a : &b;   // `a` and `b` share a set: a write through `p` ends what is known of both
//! unmeasured(&n);         // the set of `n` has escaped: its value is never known
//! ```
//!
//! This is sound because the front end lists as escaped every use of a pointer that it doesn't understand.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;
use vali_model::{Expr, Function, FunctionId, Slot};

use crate::CallRef;
use crate::proof::collections::Map;
use crate::proof::mpi_calls::written_arguments;
use crate::proof::program_facts::ProgramFacts;

/// The number of a set of objects. All elements of an array are in one set.
pub type AliasSet = usize;

/// An object that has a name, from which others are reached by fields and pointers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ObjectRoot<'a> {
    Local(FunctionId, u32),
    Global(&'a str),
    /// What one `malloc` or `new` in a function makes.
    Allocation(FunctionId, u32),
    /// What a function returns.
    Result(FunctionId),
    /// A field of a C++ class, in every object.
    Member(&'a str),
    /// The objects of methods that are called virtually or through a pointer.
    Receivers,
}

/// The key in `parts` for what a set's pointers point to. The other keys are those of fields.
const POINTEE: &str = "*";

/// The alias sets of one image (an executable with its libraries). A `make_` method adds the set if it is
/// missing. The method of the same name without that prefix only looks the set up.
#[derive(Default)]
pub struct Aliases<'a> {
    sets: UnionFind<AliasSet>,
    /// For each set, the sets of its fields and of its pointee.
    parts: Vec<BTreeMap<&'a str, AliasSet>>,
    roots: Map<ObjectRoot<'a>, AliasSet>,
    /// The sets that may change out of sight, at any time.
    escaped: BTreeSet<AliasSet>,
    /// The sets that asynchronous code (see [`ProgramFacts::asynchronous`]) can get at: globals, and what is
    /// passed to it.
    shared: BTreeSet<AliasSet>,
    /// The sets that asynchronous code writes.
    written_asynchronously: BTreeSet<AliasSet>,
    /// The sets that have been united with another.
    united: BTreeSet<AliasSet>,
}

/// The slot of the local that `pointer` points into, if that is plain to see, as for `&point.x`.
pub fn local_under(pointer: &Expr) -> Option<u32> {
    match pointer {
        Expr::Address(Slot::Local(slot)) => Some(*slot),
        Expr::Field(base, _) | Expr::Offset(base, _) => local_under(base),
        _ => None,
    }
}

/// Whether `slot` is `this->field` in a constructor.
fn is_constructed_field(function: &Function, slot: &Slot) -> bool {
    let (Slot::At(pointer), Some(this)) = (slot, function.memory.this) else { return false };
    function.memory.constructs
        && matches!(&**pointer, Expr::Field(base, _) if **base == Expr::Read(Slot::Local(this)))
}

impl<'a> Aliases<'a> {
    pub fn new(facts: &ProgramFacts<'a>) -> Self {
        let mut aliases = Aliases::default();
        for &id in &facts.live {
            aliases.add_function(facts, id);
        }
        aliases.add_globals(facts);
        aliases.escape_containers(facts);
        let raced = aliases.changed_asynchronously();
        aliases.propagate_escapes(facts);
        aliases.apply_variable_escapes(facts);
        aliases.escaped.extend(raced);
        aliases
    }

    /// The sets that asynchronous code can both get at and write, with their fields. A write ends the values
    /// in an object, but not those that its pointers lead to.
    fn changed_asynchronously(&self) -> Vec<AliasSet> {
        let shared = self.reachable(self.shared.iter().copied().collect(), true);
        let written = self.written_asynchronously.iter().map(|set| self.sets.find(*set));
        written.filter(|set| shared.contains(set)).flat_map(|set| self.with_fields(set)).collect()
    }

    /// Corrects `escaped` by what the front end knows of integer variables. If the front end found that a
    /// variable does not escape, nothing points to it, whatever it is passed to.
    fn apply_variable_escapes(&mut self, facts: &ProgramFacts<'a>) {
        for (root, set) in &self.roots {
            let set = self.sets.find(*set);
            let is_safe = match *root {
                ObjectRoot::Local(id, slot) => facts.function(id).escaped.binary_search(&slot).is_err(),
                // Unmeasured code can name any global but a `static` one, whose key holds its file's path.
                ObjectRoot::Global(key) if facts.image.globals.contains_key(key) => {
                    !facts.calls_unmeasured_code || key.contains('/')
                }
                _ => continue,
            };
            if is_safe && !self.united.contains(&set) {
                self.escaped.remove(&set);
            } else if !is_safe && matches!(root, ObjectRoot::Global(_)) {
                self.escaped.insert(set);
            }
        }
    }

    /// Where some code may get from a field to its struct, as `container_of` does, a pointer to a field gives
    /// the whole struct away.
    fn escape_containers(&mut self, facts: &ProgramFacts<'a>) {
        let reinterprets = facts.live.iter().any(|id| facts.function(*id).memory.reinterprets);
        if !reinterprets && !facts.calls_unmeasured_code {
            return;
        }
        for &id in &facts.live {
            for container in &facts.function(id).memory.interiors {
                self.escape_target(id, container);
            }
        }
    }

    /// All that an escaped set holds or points to escapes too. So does a struct in which an escaped struct is
    /// embedded, since a cast may lead there.
    fn propagate_escapes(&mut self, facts: &ProgramFacts<'a>) {
        let embedded: BTreeSet<&str> = facts
            .live
            .iter()
            .flat_map(|id| &facts.function(*id).memory.embedded)
            .map(String::as_str)
            .collect();
        let mut containers = Map::<AliasSet, Vec<AliasSet>>::default();
        for (container, parts) in self.parts.iter().enumerate() {
            for (_, part) in parts.iter().filter(|(key, _)| embedded.contains(**key)) {
                containers.entry(self.sets.find(*part)).or_default().push(container);
            }
        }
        let mut stack = Vec::from_iter(std::mem::take(&mut self.escaped));
        while let Some(set) = stack.pop().map(|set| self.sets.find(set)) {
            if self.escaped.insert(set) {
                stack.extend(self.parts[set].values().chain(containers.get(&set).into_iter().flatten()));
            }
        }
    }

    fn add_function(&mut self, facts: &ProgramFacts<'a>, id: FunctionId) {
        let function = facts.function(id);
        let mut written = Vec::new();
        for node in function.nodes.iter() {
            for effect in &node.effects {
                let object = self.make_object(id, &effect.slot);
                self.assign(object, id, &effect.value);
                // A constructor that runs unseen makes another object than those that are followed.
                if !is_constructed_field(function, &effect.slot) {
                    written.extend(object);
                }
            }
            if let Some(test) = &node.test {
                self.make_operands(id, test);
            }
            if let Some(value) = &node.returns {
                let result = self.make_root(ObjectRoot::Result(id));
                self.assign(Some(result), id, value);
            }
        }
        for (call_id, call) in function.calls.entries() {
            for argument in call.arguments.iter().chain(&call.object) {
                self.make_operands(id, argument);
            }
            written.extend(call.result.as_ref().and_then(|slot| self.make_object(id, slot)));
            written.extend(written_arguments(call).filter_map(|pointer| self.make_target(id, pointer)));
            if !call.mpi {
                self.add_call(facts, CallRef { function: id, call: call_id });
            }
        }
        if facts.asynchronous.contains(&id) {
            self.written_asynchronously.extend(written);
        }
        for pointer in &function.memory.escaped_pointers {
            self.escape_target(id, pointer);
        }
        self.add_indirect_calls(facts, id);
    }

    /// Any virtual call may go to any method that a pointer leads to, so all of their objects share one set.
    /// What a function returns to a caller that is out of sight escapes.
    fn add_indirect_calls(&mut self, facts: &ProgramFacts<'a>, id: FunctionId) {
        let function = facts.function(id);
        let memory = &function.memory;
        let is_pointed_to =
            [function.short_name(), function.key()].iter().any(|name| facts.image.pointed_to.contains(*name));
        let receivers = self.make_root(ObjectRoot::Receivers);
        self.shared.insert(receivers);
        let this_object = memory.this.filter(|_| is_pointed_to && !memory.constructs).map(|slot| {
            let this = self.make_root(ObjectRoot::Local(id, slot));
            self.make_part(this, POINTEE)
        });
        let called: Vec<_> =
            memory.receivers.iter().filter_map(|pointer| self.make_target(id, pointer)).collect();
        for object in called.into_iter().chain(this_object) {
            self.unite(receivers, object);
        }
        if is_pointed_to || (memory.this.is_none() && facts.image.exposes(function)) {
            self.escape_result(id);
        }
    }

    fn add_call(&mut self, facts: &ProgramFacts<'a>, call_ref: CallRef) {
        let caller = call_ref.function;
        let call = call_ref.get(facts.program);
        let targets = facts.targets(call_ref);
        let result = call.result.as_ref().and_then(|slot| self.make_object(caller, slot));
        // A constructor that the compiler writes keeps no pointer.
        let is_implicit_constructor = call.unchained && call.arguments.is_empty() && call.result.is_some();
        if targets.is_empty() && !is_implicit_constructor {
            for argument in call.arguments.iter().chain(&call.object) {
                self.escape_argument(caller, argument);
            }
        }
        for &target in targets {
            let parameters = self.bind_parameters(facts, call_ref, target);
            if !facts.follows(call_ref) {
                for parameter in parameters {
                    let pointee = self.make_part(parameter, POINTEE);
                    self.shared.insert(pointee);
                }
                for argument in &call.arguments {
                    let copied = self.make_copied(caller, argument);
                    self.shared.extend(copied);
                }
            }
            let returned = self.make_root(ObjectRoot::Result(target));
            if call.open_name().is_some() {
                self.escape_result(target);
            } else if let Some(result) = result {
                self.unite_result(result, returned, facts.function(target));
            }
        }
    }

    /// Assigns a call's arguments to the parameters of `target`, and gives the sets of those parameters.
    fn bind_parameters(
        &mut self,
        facts: &ProgramFacts<'a>,
        call_ref: CallRef,
        target: FunctionId,
    ) -> Vec<AliasSet> {
        let caller = call_ref.function;
        let call = call_ref.get(facts.program);
        let callee = facts.function(target);
        let mut parameters = Vec::new();
        for (slot, argument) in (0..).zip(&call.arguments) {
            let parameter = self.make_root(ObjectRoot::Local(target, slot));
            parameters.push(parameter);
            if slot >= callee.parameters {
                // A variadic function may do anything with its further arguments.
                self.escape_argument(caller, argument);
            } else if !callee.memory.references.contains(&slot) {
                self.assign(Some(parameter), caller, argument);
            } else if let Expr::Read(variable) | Expr::Whole(variable) = argument {
                let referent = self.make_part(parameter, POINTEE);
                if let Some(variable) = self.make_object(caller, variable) {
                    self.unite(referent, variable);
                }
            } else {
                self.escape_target(caller, argument);
                let temporary = self.make_part(parameter, POINTEE);
                self.assign(Some(temporary), caller, argument);
            }
        }
        if let Some((slot, object)) = callee.memory.this.zip(call.object.as_ref()) {
            let this = self.make_root(ObjectRoot::Local(target, slot));
            self.assign(Some(this), caller, object);
            parameters.push(this);
        }
        parameters
    }

    /// A struct that is returned is copied with its fields. A scalar only hands on its pointee.
    fn unite_result(&mut self, result: AliasSet, returned: AliasSet, callee: &Function) {
        if callee.nodes.iter().any(|node| matches!(node.returns, Some(Expr::Whole(_)))) {
            self.unite(result, returned);
        } else {
            let [result, returned] = [result, returned].map(|set| self.make_part(set, POINTEE));
            self.unite(result, returned);
        }
    }

    /// Every global is shared with asynchronous code. One that other code can name has escaped.
    fn add_globals(&mut self, facts: &ProgramFacts<'a>) {
        let mut declared = BTreeSet::new();
        for function in facts.live.iter().map(|id| facts.function(*id)) {
            for key in &function.memory.globals {
                declared.insert(key.as_str());
                let (name, file) = key.split_once('@').unwrap_or((key, ""));
                let is_static = file.contains('/');
                // The program lists a function from a header once, though each source file has a `static` of
                // its own.
                let has_unseen_users =
                    if is_static { !file.ends_with(&function.files[0]) } else { facts.calls_unmeasured_code };
                if has_unseen_users || facts.image.exposed.contains(name) {
                    let set = self.make_root(ObjectRoot::Global(key));
                    self.escaped.insert(set);
                }
            }
        }
        for (root, set) in &self.roots {
            if let ObjectRoot::Global(key) = root {
                self.shared.insert(*set);
                if !declared.contains(key) && !facts.image.globals.contains_key(*key) {
                    self.escaped.insert(*set);
                }
            }
        }
    }

    /// Adds the assignment of `value` to `object`. If the object is not known, the value escapes.
    fn assign(&mut self, object: Option<AliasSet>, id: FunctionId, value: &'a Expr) {
        self.make_operands(id, value);
        let Some(object) = object else { return self.escape_argument(id, value) };
        if let Some(source) = self.make_copied(id, value) {
            self.unite(object, source);
        } else if let Some(target) = self.make_target(id, value) {
            let pointee = self.make_part(object, POINTEE);
            self.unite(pointee, target);
        }
    }

    /// Makes the sets of all that `value` reads or points to.
    fn make_operands(&mut self, id: FunctionId, value: &'a Expr) {
        value.walk(&mut |part| match part {
            Expr::Read(slot) => _ = self.make_object(id, slot),
            Expr::Field(..) | Expr::Address(_) | Expr::Fresh(_) => _ = self.make_target(id, part),
            _ => {}
        });
    }

    fn escape_target(&mut self, id: FunctionId, pointer: &'a Expr) {
        let target = self.make_target(id, pointer);
        self.escaped.extend(target);
    }

    /// An argument's variable escapes as well as its pointee, since it may be bound to a reference.
    fn escape_argument(&mut self, id: FunctionId, value: &'a Expr) {
        if let Expr::Read(slot) | Expr::Whole(slot) = value {
            let object = self.make_object(id, slot);
            self.escaped.extend(object);
        }
        self.escape_target(id, value);
    }

    fn escape_result(&mut self, id: FunctionId) {
        let result = self.make_root(ObjectRoot::Result(id));
        self.make_part(result, POINTEE);
        self.escaped.insert(result);
    }

    /// The set of the struct that `value` copies as a whole, if it does.
    fn make_copied(&mut self, id: FunctionId, value: &'a Expr) -> Option<AliasSet> {
        if let Expr::Whole(slot) = value { self.make_object(id, slot) } else { None }
    }

    fn make_root(&mut self, root: ObjectRoot<'a>) -> AliasSet {
        *self.roots.entry(root).or_insert_with(|| {
            self.parts.push(BTreeMap::new());
            self.sets.new_set()
        })
    }

    fn make_part(&mut self, set: AliasSet, key: &'a str) -> AliasSet {
        let set = self.sets.find_mut(set);
        if let Some(part) = self.parts[set].get(key) {
            return *part;
        }
        // The key of a C++ class's field names its class.
        let part = if key.contains("::") {
            self.make_root(ObjectRoot::Member(key))
        } else {
            self.parts.push(BTreeMap::new());
            self.sets.new_set()
        };
        self.parts[set].insert(key, part);
        part
    }

    fn make_object(&mut self, id: FunctionId, slot: &'a Slot) -> Option<AliasSet> {
        match slot {
            Slot::Local(slot) => Some(self.make_root(ObjectRoot::Local(id, *slot))),
            Slot::Global(key) => Some(self.make_root(ObjectRoot::Global(key))),
            Slot::At(pointer) => self.make_target(id, pointer),
        }
    }

    fn make_target(&mut self, id: FunctionId, pointer: &'a Expr) -> Option<AliasSet> {
        match pointer {
            Expr::Address(slot) => self.make_object(id, slot),
            Expr::Read(slot) => self.make_object(id, slot).map(|set| self.make_part(set, POINTEE)),
            Expr::Field(base, key) => self.make_target(id, base).map(|set| self.make_part(set, key)),
            Expr::Offset(base, _) => self.make_target(id, base),
            Expr::Fresh(number) => Some(self.make_root(ObjectRoot::Allocation(id, *number))),
            _ => None,
        }
    }

    /// Unites two sets, and then their fields and pointees, key by key.
    fn unite(&mut self, first: AliasSet, second: AliasSet) {
        let mut pending = vec![(first, second)];
        while let Some((first, second)) = pending.pop() {
            let (first, second) = (self.sets.find_mut(first), self.sets.find_mut(second));
            if !self.sets.union(first, second) {
                continue;
            }
            let mut both = [first, second].map(|set| std::mem::take(&mut self.parts[set]));
            both.sort_by_key(BTreeMap::len);
            let [fewer, mut merged] = both;
            for (key, part) in fewer {
                if let Some(counterpart) = merged.insert(key, part) {
                    pending.push((part, counterpart));
                }
            }
            let union = self.sets.find_mut(first);
            self.parts[union] = merged;
            self.united.insert(union);
        }
    }

    /// A set and the sets of its fields, however deep.
    pub fn with_fields(&self, set: AliasSet) -> BTreeSet<AliasSet> {
        self.reachable(vec![set], false)
    }

    /// The sets in `stack` with all of their fields, and if it `follows_pointers`, all that they point to.
    fn reachable(&self, mut stack: Vec<AliasSet>, follows_pointers: bool) -> BTreeSet<AliasSet> {
        let mut reached = BTreeSet::new();
        while let Some(set) = stack.pop().map(|set| self.sets.find(set)) {
            if reached.insert(set) {
                let parts = self.parts[set].iter().filter(|(key, _)| follows_pointers || **key != POINTEE);
                stack.extend(parts.map(|(_, part)| *part));
            }
        }
        reached
    }

    pub fn root(&self, root: ObjectRoot<'a>) -> Option<AliasSet> {
        self.roots.get(&root).map(|set| self.sets.find(*set))
    }

    /// The set of the field `key` of the objects in `set`.
    pub fn part(&self, set: AliasSet, key: &str) -> Option<AliasSet> {
        self.parts[set].get(key).map(|part| self.sets.find(*part))
    }

    /// The keys of the parts that the program uses of the objects in `set`.
    pub fn keys(&self, set: AliasSet) -> impl Iterator<Item = &'a str> {
        self.parts[set].keys().copied()
    }

    pub fn pointee(&self, set: AliasSet) -> Option<AliasSet> {
        self.part(set, POINTEE)
    }

    /// The set of the object that `slot` names in the function `id`.
    pub fn object(&self, id: FunctionId, slot: &'a Slot) -> Option<AliasSet> {
        match slot {
            Slot::Local(slot) => self.root(ObjectRoot::Local(id, *slot)),
            Slot::Global(key) => self.root(ObjectRoot::Global(key)),
            Slot::At(pointer) => self.target(id, pointer),
        }
    }

    /// The set of the object that `pointer` points to in the function `id`.
    pub fn target(&self, id: FunctionId, pointer: &'a Expr) -> Option<AliasSet> {
        match pointer {
            Expr::Address(slot) => self.object(id, slot),
            Expr::Read(slot) => self.pointee(self.object(id, slot)?),
            Expr::Field(base, key) => self.part(self.target(id, base)?, key),
            Expr::Offset(base, _) => self.target(id, base),
            Expr::Fresh(number) => self.root(ObjectRoot::Allocation(id, *number)),
            _ => None,
        }
    }

    pub fn has_escaped(&self, set: AliasSet) -> bool {
        self.escaped.contains(&set)
    }
}
