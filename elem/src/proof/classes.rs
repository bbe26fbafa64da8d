//! Classes of ranks that are followed as one, and which of them a peer can name.

use vali_model::{BinaryOp, Expr, Rank, Slot};

use super::values::{Facts, Form, G, Int, R, T, Truth};

/// Without `-n`, each of these first ranks has classes of its own.
const SINGLED_OUT: i32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Class {
    pub owner: Option<Rank>,
    pub rank: Form,
    pub size: Form,
    pub cube: Cube,
}

/// Whether the size is a cube.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cube {
    Of(Form),
    No,
    /// If the program asks, cubes are left to [`cubes`].
    Elsewhere,
}

/// The ranks of a job of one size.
pub fn of_size(size: u32, are_owners: bool) -> Vec<Class> {
    let side =
        (1..=size).take_while(|side| side * side * side <= size).last().filter(|side| side.pow(3) == size);
    let cube = side.map_or(Cube::No, |side| Cube::Of(Form::of(side as i32)));
    let class = |rank: u32| Class {
        owner: are_owners.then_some(Rank(rank)),
        rank: Form::of(rank as i32),
        size: Form::of(size as i32),
        cube,
    };
    (0..size).map(class).collect()
}

/// The ranks of a job of any size: the first few, the even and the odd, each as the last rank and as another.
pub fn of_any_size() -> Vec<Class> {
    let ranks =
        (0..SINGLED_OUT + 2).map(|first| Form::of(first).with(R, if first < SINGLED_OUT { 0 } else { 2 }));
    let classes = |rank: Form| {
        [rank + 1, (rank + 2).with(G, 1)].map(|size| Class { owner: None, rank, size, cube: Cube::Elsewhere })
    };
    ranks.flat_map(classes).collect()
}

/// Jobs of 1 and of 8 ranks, and of any larger cube.
pub fn cubes() -> Vec<Vec<Class>> {
    let (side, size) = (Form::of(3).with(T, 1), Form([27, 0, 0, 27, 9, 1]));
    let larger = Class { owner: None, rank: Form::of(0).with(R, 1), size, cube: Cube::Of(side) };
    vec![of_size(1, false), of_size(8, false), vec![larger]]
}

/// `x` for `x * x * x`, by which a program checks that its ranks make a cube.
pub fn cubed(product: &Expr) -> Option<&Slot> {
    let Expr::Binary(BinaryOp::Mul, square, third) = product else { return None };
    match (&**square, &**third) {
        (Expr::Binary(BinaryOp::Mul, a, b), Expr::Read(slot)) if a == third && b == third => Some(slot),
        _ => None,
    }
}

/// What follows from a rank of one class naming a rank of another.
pub struct Link {
    from: Class,
    /// About the unknowns of `from`.
    facts: Facts,
    /// Twice the other's `r` and `g`, in those unknowns.
    other: Option<[Form; 2]>,
}

impl Link {
    /// `None` if `peer` can't be a rank of `to`.
    pub fn new(from: Class, peer: Int, to: Class) -> Option<Link> {
        let mut link = Link { from, facts: Facts::default(), other: None };
        Int::Exact(from.size).overlaps(Int::Exact(to.size)).then_some(())?;
        let Some(peer) = peer.form() else { return peer.overlaps(Int::Exact(to.rank)).then_some(link) };
        let past_first = peer.plus(-1, Form::of(to.rank.0[0]));
        link.facts = match to.rank.0[R] {
            0 => link.facts.and_zero(past_first)?,
            1 => link.facts,
            _ => link.facts.and_not_negative(past_first)?.and_even(past_first)?,
        };
        let later = from.size.plus(-1, peer).and_then(|later| later.plus(1, Form::of(-2)));
        let doubled = |form: Option<Form>, factor: i32| Form::default().plus(factor, form?);
        link.other = doubled(past_first, if to.rank.0[R] == 1 { 2 } else { 1 })
            .zip(doubled(later, 2))
            .map(<[Form; 2]>::from);
        link.facts = match to.size.0[G] {
            0 => link.facts.clone().and_zero(link.apart(to.size, from.size))?,
            _ => link.facts.and_not_negative(later)?,
        };
        Some(link)
    }

    /// Twice the difference between a value of the other class and one of `from`.
    fn apart(&self, other: Form, own: Form) -> Option<Form> {
        let rest = Form::default().plus(2, other.with(R, 0).with(G, 0))?.plus(-2, own)?;
        match self.other {
            Some([r, g]) => rest.plus(other.0[R], r)?.plus(other.0[G], g),
            None => (other.0[R] == 0 && other.0[G] == 0).then_some(rest),
        }
    }

    /// For a value on the other rank, and one on the rank of `from`.
    pub fn equals(&self, other: Int, own: Int) -> Truth {
        match (other, own) {
            _ if !other.overlaps(own) => Truth::No,
            (Int::Exact(other), Int::Exact(own)) => self.facts.is_zero(self.apart(other, own)),
            _ => Truth::Maybe,
        }
    }

    /// Whether the other rank's `peer` is the rank of `from`.
    pub fn is_named_by(&self, peer: Int) -> Truth {
        self.equals(peer, Int::Exact(self.from.rank))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The class of `rank`, and its unknowns.
    fn class_of(rank: i32, size: i32) -> (Class, [i32; 2]) {
        let fits = |class: Class| {
            let points = (0..size).flat_map(|r| (0..size).map(move |g| [r, g]));
            points
                .into_iter()
                .find(|point| (at(class.rank, *point), at(class.size, *point)) == (rank, size))
                .map(|point| (class, point))
        };
        let [only] = Vec::from_iter(of_any_size().into_iter().filter_map(fits))[..] else {
            panic!("{rank} of {size}")
        };
        only
    }

    fn at(form: Form, [r, g]: [i32; 2]) -> i32 {
        form.0[0] + form.0[R] * r + form.0[G] * g
    }

    #[test]
    fn ranks_that_name_each_other_in_some_job_are_linked() {
        let peers = |class: Class| {
            [class.rank + 1, class.rank - 1, class.rank - 2, class.size - 1, Form::of(0), Form::of(5)]
        };
        for (size, rank) in (1..10).flat_map(|size| (0..size).map(move |rank| (size, rank))) {
            let (from, point) = class_of(rank, size);
            for peer in peers(from).into_iter().filter(|peer| (0..size).contains(&at(*peer, point))) {
                let (to, other_point) = class_of(at(peer, point), size);
                let link = Link::new(from, Int::Exact(peer), to).unwrap();
                for source in peers(to) {
                    let wrong = if at(source, other_point) == rank { Truth::No } else { Truth::Yes };
                    assert_ne!(
                        link.is_named_by(Int::Exact(source)),
                        wrong,
                        "{rank} of {size}: {peer:?} {source:?}"
                    );
                }
            }
        }
    }
}
