//! Sorts objects into sets, so that one pointer only ever points into one set, and finds the sets that
//! may change out of sight.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;
use vali_model::{Call, Expr, Function, FunctionId, Slot};

use super::Scene;
use crate::CallRef;
use crate::proof::Map;

/// A set of objects. All elements of an array are in one.
pub type Alias = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Root<'a> {
    Local(FunctionId, u32),
    Global(&'a str),
    Allocation(FunctionId, u32),
    Result(FunctionId),
    /// A field of a C++ class, in every object.
    Member(&'a str),
    /// The objects of methods that are not called by name.
    Receivers,
}

/// The key for what a set's pointers point to, beside those of its fields.
const TARGET: &str = "*";

#[derive(Default)]
pub struct Aliases<'a> {
    sets: UnionFind<Alias>,
    parts: Vec<BTreeMap<&'a str, Alias>>,
    roots: Map<Root<'a>, Alias>,
    /// Anything may write these; and untimed code may reach, or writes, these.
    wild: BTreeSet<Alias>,
    shared: BTreeSet<Alias>,
    written_untimed: BTreeSet<Alias>,
    /// Those that have been united with another.
    united: BTreeSet<Alias>,
}

/// The arguments of an MPI call through which it writes.
pub fn written_by(call: &Call) -> impl Iterator<Item = &Expr> {
    let parameters = call.mpi_function().into_iter().flat_map(|function| &function.parameters);
    let writes = |c_type: &str| c_type.ends_with('*') && !c_type.starts_with("const");
    parameters
        .zip(&call.arguments)
        .filter(move |(parameter, _)| writes(parameter.c_type))
        .map(|(_, argument)| argument)
}

pub fn is_reference(function: &Function, slot: u32) -> bool {
    function.memory.references.contains(&slot)
}

/// The local that `pointer` points into, if that is plain to see.
pub fn local_under(pointer: &Expr) -> Option<u32> {
    match pointer {
        Expr::Address(Slot::Local(slot)) => Some(*slot),
        Expr::Field(base, _) | Expr::Offset(base, _) => local_under(base),
        _ => None,
    }
}

impl<'a> Aliases<'a> {
    pub fn new(scene: &Scene<'a>) -> Self {
        let mut aliases = Aliases::default();
        scene.live.iter().for_each(|id| aliases.add(scene, *id));
        aliases.add_globals(scene);
        aliases.leak_containers(scene);
        let shared = aliases.below(&aliases.shared);
        let written = aliases.written_untimed.iter().map(|set| aliases.sets.find(*set));
        // A write ends the values in an object, but not those that its pointers lead to.
        let changed =
            Vec::from_iter(written.filter(|set| shared.contains(set)).flat_map(|set| aliases.within(set)));
        aliases.spread_wildness(scene);
        // Nothing points to an integer that has not escaped, whatever it is passed to.
        for (root, set) in &aliases.roots {
            let is_safe = match *root {
                Root::Local(id, slot) => scene.function(id).escaped.binary_search(&slot).is_err(),
                Root::Global(key) => {
                    scene.image.globals.contains_key(key) && (scene.unmeasured.is_none() || key.contains('/'))
                }
                _ => continue,
            };
            let set = aliases.sets.find(*set);
            match *root {
                _ if is_safe && !aliases.united.contains(&set) => _ = aliases.wild.remove(&set),
                Root::Global(key) if !scene.image.globals.contains_key(key) => {}
                Root::Global(_) if !is_safe => _ = aliases.wild.insert(set),
                _ => {}
            }
        }
        aliases.wild.extend(changed);
        aliases
    }

    /// Where some code may get from a field to its struct, a pointer to a field gives the whole struct away.
    fn leak_containers(&mut self, scene: &Scene<'a>) {
        let memories = || scene.live.iter().map(|id| (*id, &scene.function(*id).memory));
        if scene.unmeasured.is_some() || memories().any(|(_, memory)| memory.reinterprets) {
            for (id, memory) in memories() {
                memory.interiors.iter().for_each(|container| self.leak(id, container));
            }
        }
    }

    /// Down to all that a wild set holds or points to, and up from a struct that is embedded in another.
    fn spread_wildness(&mut self, scene: &Scene<'a>) {
        let memories = scene.live.iter().map(|id| &scene.function(*id).memory);
        let embedded = BTreeSet::from_iter(memories.flat_map(|memory| &memory.embedded).map(String::as_str));
        let mut wholes = Map::<Alias, Vec<Alias>>::default();
        for (whole, parts) in self.parts.iter().enumerate() {
            for (_, part) in parts.iter().filter(|(key, _)| embedded.contains(**key)) {
                wholes.entry(self.sets.find(*part)).or_default().push(whole);
            }
        }
        let mut stack = Vec::from_iter(std::mem::take(&mut self.wild));
        while let Some(set) = stack.pop().map(|set| self.sets.find(set)) {
            if self.wild.insert(set) {
                stack.extend(self.parts[set].values().chain(wholes.get(&set).into_iter().flatten()));
            }
        }
    }

    fn add(&mut self, scene: &Scene<'a>, id: FunctionId) {
        let function = scene.function(id);
        let this = function.memory.this;
        let mut written = Vec::new();
        for node in function.nodes.iter() {
            for effect in &node.effects {
                let object = self.make_object(id, &effect.slot);
                self.assign(object, id, &effect.value);
                // A constructor that runs unseen makes another object than those that are followed.
                let is_own = matches!(&effect.slot, Slot::At(at) if matches!(&**at, Expr::Field(base, _) if this.is_some_and(|this| **base == Expr::Read(Slot::Local(this)))));
                written.extend(object.filter(|_| !(is_own && function.memory.constructs)));
            }
            node.test.iter().for_each(|test| self.read(id, test));
            if let Some(value) = &node.returns {
                let result = self.make_root(Root::Result(id));
                self.assign(Some(result), id, value);
            }
        }
        for (call, made) in function.calls.entries() {
            made.arguments.iter().chain(&made.object).for_each(|argument| self.read(id, argument));
            written.extend(made.result.as_ref().and_then(|slot| self.make_object(id, slot)));
            written.extend(written_by(made).filter_map(|pointer| self.make_target(id, pointer)));
            if !made.mpi {
                self.add_call(scene, CallRef { function: id, call });
            }
        }
        if scene.untimed.contains(&id) {
            self.written_untimed.extend(written);
        }

        let memory = &function.memory;
        memory.leaks.iter().for_each(|pointer| self.leak(id, pointer));
        let is_pointed_to =
            [function.short_name(), function.key()].iter().any(|name| scene.image.pointed_to.contains(*name));
        let receivers = self.make_root(Root::Receivers);
        self.shared.insert(receivers);
        let this = this
            .filter(|_| is_pointed_to && !memory.constructs)
            .map(|this| self.make_root(Root::Local(id, this)));
        let own = this.map(|this| self.make_part(this, TARGET));
        for object in Vec::from_iter(
            memory.receivers.iter().filter_map(|pointer| self.make_target(id, pointer)).chain(own),
        ) {
            self.unite(receivers, object);
        }
        if is_pointed_to || (memory.this.is_none() && scene.image.exposes(function)) {
            self.leak_result(id);
        }
    }

    fn add_call(&mut self, scene: &Scene<'a>, call: CallRef) {
        let (id, made) = (call.function, call.get(scene.program));
        let targets = scene.image.targets(id, call.call);
        let result = made.result.as_ref().and_then(|slot| self.make_object(id, slot));
        let handed = Vec::from_iter(made.arguments.iter().chain(&made.object));
        if targets.is_empty() {
            // A constructor that the compiler writes keeps no pointer.
            let is_made_up = made.unchained && made.arguments.is_empty() && made.result.is_some();
            handed.iter().filter(|_| !is_made_up).for_each(|argument| self.leak_argument(id, argument));
        }
        for &target in targets {
            let callee = scene.function(target);
            let mut parameters = Vec::new();
            for (slot, argument) in (0..).zip(&made.arguments) {
                let parameter = self.make_root(Root::Local(target, slot));
                match argument {
                    _ if slot >= callee.parameters => self.leak_argument(id, argument),
                    Expr::Read(bound) | Expr::Whole(bound) if is_reference(callee, slot) => {
                        let (own, bound) = (self.make_part(parameter, TARGET), self.make_object(id, bound));
                        bound.into_iter().for_each(|bound| self.unite(own, bound));
                    }
                    _ if is_reference(callee, slot) => {
                        self.leak(id, argument);
                        let temporary = self.make_part(parameter, TARGET);
                        self.assign(Some(temporary), id, argument)
                    }
                    _ => self.assign(Some(parameter), id, argument),
                }
                parameters.push(parameter);
            }
            if let Some((this, object)) = callee.memory.this.zip(made.object.as_ref()) {
                let this = self.make_root(Root::Local(target, this));
                self.assign(Some(this), id, object);
                parameters.push(this);
            }
            if !scene.follows(call) {
                let reached =
                    Vec::from_iter(parameters.into_iter().map(|parameter| self.make_part(parameter, TARGET)));
                self.shared.extend(reached);
                let copies = made.arguments.iter().filter(|argument| matches!(argument, Expr::Whole(_)));
                let copies = Vec::from_iter(copies.filter_map(|copy| self.make_copied(id, copy)));
                self.shared.extend(copies);
            }
            let returned = self.make_root(Root::Result(target));
            match result.filter(|_| made.open_name().is_none()) {
                Some(result) => self.unite_contents(result, returned, callee),
                None if made.open_name().is_some() => self.leak_result(target),
                None => {}
            }
        }
    }

    /// A struct that is returned is copied with its fields; a scalar only hands on its target.
    fn unite_contents(&mut self, result: Alias, returned: Alias, callee: &Function) {
        if callee.nodes.iter().any(|node| matches!(node.returns, Some(Expr::Whole(_)))) {
            return self.unite(result, returned);
        }
        let targets = [result, returned].map(|set| self.make_part(set, TARGET));
        self.unite(targets[0], targets[1]);
    }

    fn add_globals(&mut self, scene: &Scene<'a>) {
        let functions = || scene.live.iter().map(|id| scene.function(*id));
        for function in functions() {
            for key in &function.memory.globals {
                let (name, place) = key.split_once('@').unwrap_or((key, ""));
                // A function in a header is held once, though each unit has a `static` of its own.
                let is_doubtful = match place.contains('/') {
                    true => !place.ends_with(&function.files[0]),
                    false => scene.unmeasured.is_some(),
                };
                if is_doubtful || scene.image.exposed.contains(name) {
                    let set = self.make_root(Root::Global(key));
                    self.wild.insert(set);
                }
            }
        }
        let declared: BTreeSet<&str> =
            functions().flat_map(|function| &function.memory.globals).map(String::as_str).collect();
        for (root, set) in &self.roots {
            if let Root::Global(key) = root {
                self.shared.insert(*set);
                self.wild.extend(
                    (!declared.contains(key) && !scene.image.globals.contains_key(*key)).then_some(*set),
                );
            }
        }
    }

    fn assign(&mut self, object: Option<Alias>, id: FunctionId, value: &'a Expr) {
        self.read(id, value);
        let Some(object) = object else { return self.leak_argument(id, value) };
        if let Some(source) = self.make_copied(id, value) {
            self.unite(object, source);
        } else if let Some(target) = self.make_target(id, value) {
            let own = self.make_part(object, TARGET);
            self.unite(own, target);
        }
    }

    /// Makes the sets of all that `value` reads.
    fn read(&mut self, id: FunctionId, value: &'a Expr) {
        value.walk(&mut |part| match part {
            Expr::Read(slot) => _ = self.make_object(id, slot),
            Expr::Field(..) | Expr::Address(_) | Expr::Fresh(_) => _ = self.make_target(id, part),
            _ => {}
        });
    }

    fn leak(&mut self, id: FunctionId, pointer: &'a Expr) {
        let target = self.make_target(id, pointer);
        self.wild.extend(target);
    }

    /// What is read may have been bound to a reference.
    fn leak_argument(&mut self, id: FunctionId, value: &'a Expr) {
        if let Expr::Read(slot) | Expr::Whole(slot) = value {
            let object = self.make_object(id, slot);
            self.wild.extend(object);
        }
        self.leak(id, value);
    }

    fn leak_result(&mut self, id: FunctionId) {
        let result = self.make_root(Root::Result(id));
        self.make_part(result, TARGET);
        self.wild.insert(result);
    }

    fn make_copied(&mut self, id: FunctionId, value: &'a Expr) -> Option<Alias> {
        if let Expr::Whole(slot) = value { self.make_object(id, slot) } else { None }
    }

    fn make_root(&mut self, root: Root<'a>) -> Alias {
        *self.roots.entry(root).or_insert_with(|| {
            self.parts.push(BTreeMap::new());
            self.sets.new_set()
        })
    }

    fn make_part(&mut self, set: Alias, key: &'a str) -> Alias {
        let set = self.sets.find_mut(set);
        if let Some(part) = self.parts[set].get(key) {
            return *part;
        }
        let part = if key.contains("::") {
            self.make_root(Root::Member(key))
        } else {
            self.parts.push(BTreeMap::new());
            self.sets.new_set()
        };
        self.parts[set].insert(key, part);
        part
    }

    fn make_object(&mut self, id: FunctionId, slot: &'a Slot) -> Option<Alias> {
        match slot {
            Slot::Local(slot) => Some(self.make_root(Root::Local(id, *slot))),
            Slot::Global(key) => Some(self.make_root(Root::Global(key))),
            Slot::At(pointer) => self.make_target(id, pointer),
        }
    }

    fn make_target(&mut self, id: FunctionId, pointer: &'a Expr) -> Option<Alias> {
        match pointer {
            Expr::Address(slot) => self.make_object(id, slot),
            Expr::Read(slot) => self.make_object(id, slot).map(|set| self.make_part(set, TARGET)),
            Expr::Field(base, key) => self.make_target(id, base).map(|set| self.make_part(set, key)),
            Expr::Offset(base, _) => self.make_target(id, base),
            Expr::Fresh(number) => Some(self.make_root(Root::Allocation(id, *number))),
            _ => None,
        }
    }

    fn unite(&mut self, a: Alias, b: Alias) {
        let mut pending = vec![(a, b)];
        while let Some((a, b)) = pending.pop() {
            let (a, b) = (self.sets.find_mut(a), self.sets.find_mut(b));
            if self.sets.union(a, b) {
                let mut both = [a, b].map(|set| std::mem::take(&mut self.parts[set]));
                both.sort_by_key(BTreeMap::len);
                let [fewer, mut all] = both;
                pending
                    .extend(fewer.into_iter().filter_map(|(key, part)| Some((part, all.insert(key, part)?))));
                let set = self.sets.find_mut(a);
                self.parts[set] = all;
                self.united.insert(set);
            }
        }
    }

    /// These sets, with all that they hold or point to.
    fn below(&self, starts: &BTreeSet<Alias>) -> BTreeSet<Alias> {
        self.reach(starts.iter().copied().collect(), true)
    }

    /// A set and the sets of its fields, however deep.
    pub fn within(&self, set: Alias) -> BTreeSet<Alias> {
        self.reach(vec![set], false)
    }

    fn reach(&self, mut stack: Vec<Alias>, follows_pointers: bool) -> BTreeSet<Alias> {
        let mut all = BTreeSet::new();
        while let Some(set) = stack.pop().map(|set| self.sets.find(set)) {
            if all.insert(set) {
                stack.extend(
                    self.parts[set]
                        .iter()
                        .filter(|(key, _)| follows_pointers || **key != TARGET)
                        .map(|(_, part)| *part),
                );
            }
        }
        all
    }

    pub fn root(&self, root: Root<'a>) -> Option<Alias> {
        self.roots.get(&root).map(|set| self.sets.find(*set))
    }

    pub fn part(&self, set: Alias, key: &str) -> Option<Alias> {
        self.parts[set].get(key).map(|part| self.sets.find(*part))
    }

    pub fn keys(&self, set: Alias) -> impl Iterator<Item = &'a str> {
        self.parts[set].keys().copied()
    }

    pub fn pointee(&self, set: Alias) -> Option<Alias> {
        self.part(set, TARGET)
    }

    pub fn object(&self, id: FunctionId, slot: &'a Slot) -> Option<Alias> {
        match slot {
            Slot::Local(slot) => self.root(Root::Local(id, *slot)),
            Slot::Global(key) => self.root(Root::Global(key)),
            Slot::At(pointer) => self.target(id, pointer),
        }
    }

    pub fn target(&self, id: FunctionId, pointer: &'a Expr) -> Option<Alias> {
        match pointer {
            Expr::Address(slot) => self.object(id, slot),
            Expr::Read(slot) => self.pointee(self.object(id, slot)?),
            Expr::Field(base, key) => self.part(self.target(id, base)?, key),
            Expr::Offset(base, _) => self.target(id, base),
            Expr::Fresh(number) => self.root(Root::Allocation(id, *number)),
            _ => None,
        }
    }

    pub fn is_wild(&self, set: Alias) -> bool {
        self.wild.contains(&set)
    }
}
