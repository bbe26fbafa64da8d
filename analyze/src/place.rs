//! The memory that an expression stands for: a variable, and the fields and subscripts that lead from it.
//!
//! ```text
//! grid->cells[i].mass   is the root `grid` with the path   First, Field(cells), Index(i), Field(mass)
//! ```

use vali_front::tree::{Kind, ObjectUse, Storage, Tree, Type, UnaryOp, Variable};
use vali_model::BinaryOp;

#[derive(Clone, Copy)]
pub enum PathPart<'a> {
    Field(&'a str),
    /// What a pointer points to, or the first element.
    First,
    Index(&'a Tree),
    /// An element whose index vali doesn't work out, as in `*p++`.
    UnknownElement,
}

#[derive(Clone)]
pub struct Place<'a> {
    pub root: &'a Variable,
    pub path: Vec<PathPart<'a>>,
}

/// The variable that an expression names, if it is nothing more than that.
pub fn variable_of(tree: &Tree) -> Option<&Variable> {
    if let Kind::Variable(variable) = &tree.bare().kind { Some(variable) } else { None }
}

impl<'a> Place<'a> {
    pub fn whole(root: &'a Variable) -> Place<'a> {
        Place { root, path: Vec::new() }
    }

    /// The caller's memory that a reference or pointer parameter leads to.
    pub fn behind_parameter(parameter: &'a Variable) -> Place<'a> {
        if parameter.reference {
            Place::whole(parameter)
        } else {
            Place::whole(parameter).with(PathPart::First)
        }
    }

    /// The place that an expression denotes. It is `None` for a computed value, and for a variable of the
    /// system's or of MPI's.
    pub fn of(tree: &'a Tree) -> Option<Place<'a>> {
        let tree = tree.bare();
        match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(root), _) => (root.storage != Storage::Foreign).then(|| Place::whole(root)),
            (Kind::Member { name, .. }, [object]) => Some(Place::object(object)?.with(PathPart::Field(name))),
            (Kind::Subscript, [base, index]) => Some(Place::pointee(base)?.offset_by(PathPart::Index(index))),
            (Kind::Unary(UnaryOp::Deref), [pointer]) => Place::pointee(pointer),
            (Kind::Call, [target, arguments @ ..]) => {
                let (Kind::Method(callee), [object]) = (&target.kind, &target.children[..]) else {
                    return None;
                };
                let is_subscript = matches!(&*callee.name, "operator[]" | "at");
                if callee.object == ObjectUse::Dereferences {
                    return Place::of(object).map(|place| place.with(PathPart::First));
                }
                if callee.object != ObjectUse::Exposes || (callee.foreign && !is_subscript) {
                    return None;
                }
                let mut place = Place::object(object)?;
                // An accessor of the user's stands for a member, and its arguments for subscripts.
                if !is_subscript {
                    place.path.push(PathPart::Field(&callee.name));
                }
                place.path.extend(arguments.iter().map(PathPart::Index));
                Some(place)
            }
            _ => None,
        }
    }

    /// The object on the left of `.` or `->`.
    pub fn object(tree: &'a Tree) -> Option<Place<'a>> {
        let is_this = variable_of(tree).is_some_and(|variable| variable.name == "this");
        if tree.ty.points() && !is_this { Place::pointee(tree) } else { Place::of(tree) }
    }

    /// What a pointer points to.
    pub fn pointee(tree: &'a Tree) -> Option<Place<'a>> {
        let tree = tree.bare();
        let callee = tree.callee().map(|callee| &*callee.name);
        match (&tree.kind, &tree.children[..]) {
            (Kind::Unary(UnaryOp::Address), [object]) => Place::of(object),
            (Kind::Unary(UnaryOp::Step { .. }), [base]) | (Kind::Binary(BinaryOp::Sub), [base, _]) => {
                Some(Place::pointee(base)?.offset_by(PathPart::UnknownElement))
            }
            (Kind::Binary(BinaryOp::Add), [base, index]) if !index.ty.points() => {
                Some(Place::pointee(base)?.offset_by(PathPart::Index(index)))
            }
            (Kind::Call, [target]) if matches!(callee, Some("data" | "c_str")) => {
                Some(Place::object(target.children.first()?)?.with(PathPart::First))
            }
            (Kind::Call, _) if matches!(callee, Some("operator->" | "get")) => Place::of(tree),
            _ if matches!(tree.ty, Type::Integer { .. } | Type::Float | Type::Bool | Type::Handle) => None,
            _ => Some(Place::of(tree)?.with(PathPart::First)),
        }
    }

    pub fn with(mut self, part: PathPart<'a>) -> Place<'a> {
        self.path.push(part);
        self
    }

    /// The element that lies `offset` past this one. Two offsets are not added up.
    fn offset_by(mut self, offset: PathPart<'a>) -> Place<'a> {
        match self.path.last_mut() {
            Some(last @ PathPart::First) => *last = offset,
            Some(last @ PathPart::Index(_)) => *last = PathPart::UnknownElement,
            _ => {}
        }
        self
    }

    /// Identifies the root variable, by the offset of its declaration. Names alone are not unique.
    pub fn id(&self) -> usize {
        self.root.declared
    }

    /// Identifies the place, with all elements of an array alike: `cells[i].mass` and `cells[0].mass` both
    /// give `120/[]/mass/` if the id of `cells` is 120. Every part ends in a slash, so a key starts with another
    /// only if its place lies inside the other's: `s.next` is not inside `s.n`.
    pub fn key(&self) -> String {
        let mut key = format!("{}/", self.id());
        for part in &self.path {
            key += if let PathPart::Field(name) = part { name } else { "[]" };
            key.push('/');
        }
        key
    }

    /// The keys of the structs that the place with this [key](Self::key) is a field of, at any depth.
    pub fn struct_keys(key: &str) -> impl Iterator<Item = &str> {
        let prefixes = key.match_indices('/').map(|(slash, _)| key.split_at(slash + 1));
        prefixes.filter(|(_, rest)| !rest.is_empty() && !rest.starts_with("[]")).map(|(prefix, _)| prefix)
    }

    /// The variable and its fields, for messages.
    pub fn name(&self) -> String {
        let root = (self.root.name != "this" || self.path.is_empty()).then_some(&*self.root.name);
        root.into_iter().chain(self.fields()).collect::<Vec<_>>().join(".")
    }

    /// The name of the last field, or of the variable if there is no field.
    pub fn last_name(&self) -> &'a str {
        self.fields().last().unwrap_or(&self.root.name)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a str> {
        self.path.iter().filter_map(|part| if let PathPart::Field(name) = part { Some(*name) } else { None })
    }

    pub fn has_fields(&self) -> bool {
        self.fields().next().is_some()
    }

    /// Whether it is the root variable as a whole.
    pub fn is_whole(&self) -> bool {
        self.path.is_empty()
    }

    /// Whether a subscript leads to it, so that its key stands for several elements.
    pub fn is_indexed(&self) -> bool {
        self.path.iter().any(|part| matches!(part, PathPart::Index(_) | PathPart::UnknownElement))
    }

    /// Whether it surely lies in the root variable's storage, and not behind a pointer or a reference.
    pub fn is_in_variable(&self) -> bool {
        let mut after_subscripts = self.path.iter().skip(self.root.layout.dimensions.into());
        !self.root.reference && after_subscripts.all(|part| matches!(part, PathPart::Field(_)))
    }
}
