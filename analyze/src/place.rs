//! The memory that an expression stands for: a variable, and the fields and subscripts that lead from it.

use vali_front::tree::{Kind, ObjectUse, Storage, Tree, Type, UnaryOp, Variable};
use vali_model::BinaryOp;

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Field(&'a str),
    /// What a pointer points to, or the first element.
    First,
    Index(&'a Tree),
    /// An element that the text doesn't tell.
    Somewhere,
}

#[derive(Clone)]
pub struct Place<'a> {
    pub root: &'a Variable,
    pub path: Vec<Part<'a>>,
}

/// The variable that an expression merely names.
pub fn variable_of(tree: &Tree) -> Option<&Variable> {
    if let Kind::Variable(variable) = &tree.bare().kind { Some(variable) } else { None }
}

impl<'a> Place<'a> {
    pub fn whole(root: &'a Variable) -> Place<'a> {
        Place { root, path: Vec::new() }
    }

    pub fn of(tree: &'a Tree) -> Option<Place<'a>> {
        let tree = tree.bare();
        match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(root), _) => (root.storage != Storage::Foreign).then(|| Place::whole(root)),
            (Kind::Member { name, .. }, [object]) => Some(Place::object(object)?.with(Part::Field(name))),
            (Kind::Subscript, [base, index]) => Some(Place::pointee(base)?.moved(Part::Index(index))),
            (Kind::Unary(UnaryOp::Deref), [pointer]) => Place::pointee(pointer),
            (Kind::Call, [target, arguments @ ..]) => {
                let (Kind::Method(callee), [object]) = (&target.kind, &target.children[..]) else {
                    return None;
                };
                let is_subscript = matches!(&*callee.name, "operator[]" | "at");
                if callee.object == ObjectUse::Dereferences {
                    return Place::of(object).map(|place| place.with(Part::First));
                }
                (callee.object == ObjectUse::Exposes && (is_subscript || !callee.foreign)).then_some(())?;
                let mut place = Place::object(object)?;
                // An accessor of the user's stands for a member, and its arguments for subscripts.
                place.path.extend((!is_subscript).then_some(Part::Field(&callee.name)));
                place.path.extend(arguments.iter().map(Part::Index));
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
                Some(Place::pointee(base)?.moved(Part::Somewhere))
            }
            (Kind::Binary(BinaryOp::Add), [base, index]) if !index.ty.points() => {
                Some(Place::pointee(base)?.moved(Part::Index(index)))
            }
            (Kind::Call, [target]) if matches!(callee, Some("data" | "c_str")) => {
                Some(Place::object(target.children.first()?)?.with(Part::First))
            }
            (Kind::Call, _) if matches!(callee, Some("operator->" | "get")) => Place::of(tree),
            _ if matches!(tree.ty, Type::Integer { .. } | Type::Float | Type::Bool | Type::Handle) => None,
            _ => Some(Place::of(tree)?.with(Part::First)),
        }
    }

    pub fn with(mut self, part: Part<'a>) -> Place<'a> {
        self.path.push(part);
        self
    }

    fn moved(mut self, by: Part<'a>) -> Place<'a> {
        match self.path.last_mut() {
            Some(last @ Part::First) => *last = by,
            Some(last @ Part::Index(_)) => *last = Part::Somewhere,
            _ => {}
        }
        self
    }

    /// Tells variables of one name apart.
    pub fn id(&self) -> usize {
        self.root.declared
    }

    /// The same for all elements of an array.
    pub fn key(&self) -> String {
        let part = |part: &Part| if let Part::Field(name) = part { format!(".{name}") } else { "[]".into() };
        self.id().to_string() + &String::from_iter(self.path.iter().map(part))
    }

    /// The variable and its fields, for messages.
    pub fn name(&self) -> String {
        let root = (self.root.name != "this" || self.path.is_empty()).then_some(&*self.root.name);
        Vec::from_iter(root.into_iter().chain(self.fields())).join(".")
    }

    pub fn last_name(&self) -> &'a str {
        self.fields().last().unwrap_or(&self.root.name)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a str> {
        self.path.iter().filter_map(|part| if let Part::Field(name) = part { Some(*name) } else { None })
    }

    /// Whether it is one of several elements.
    pub fn is_indexed(&self) -> bool {
        self.path.iter().any(|part| matches!(part, Part::Index(_) | Part::Somewhere))
    }

    /// Whether it is surely in the variable's own storage, and not behind a pointer.
    pub fn is_inside(&self) -> bool {
        let rest = self.path.iter().skip(self.root.layout.dimensions.into());
        !self.root.reference && rest.into_iter().all(|part| matches!(part, Part::Field(_)))
    }
}
