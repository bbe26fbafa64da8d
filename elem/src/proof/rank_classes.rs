//! Classes of ranks that the proofs analyse as one. With `-n`, each rank is a class. Without it, a dozen
//! classes hold every rank of every size of job. The rank and the size are then [`Form`]s: polynomials in the
//! unknowns `r`, `g` and `t`, which `values/form.rs` defines.
//!
//! ```c
//! MPI_Send(..., rank + 1, ...); // from the class 4 + 2r, this names rank 5 + 2r of the odd class
//! MPI_Recv(..., rank + 1, ...); // there this names 6 + 2r, which is never the sender
//! ```

use vali_model::{BinaryOp, Expr, Rank, Slot};

use super::values::{Constraints, Form, G, Int, R, T, Truth};

/// Without `-n`, each of these first ranks has classes to itself.
const SEPARATE_RANKS: i32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct RankClass {
    /// The rank that the class's elements belong to. It is `None` where ranks are folded.
    pub owner: Option<Rank>,
    pub rank: Form,
    pub size: Form,
    pub cube: Cube,
}

/// Whether the size of the job is a cube. Some programs end at once unless it is, and then compute their
/// peers from the cube's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cube {
    /// The size is the cube of this side.
    Of(Form),
    No,
    /// The size may be a cube. If the program checks that, this class takes it not to be, and the jobs of
    /// [`of_cubes`] are analysed too.
    AnalysedSeparately,
}

/// A class for each rank of a job of one size. With `are_owners`, as under `-n`, each rank has elements of
/// its own. Without it, the classes contribute to the folded elements.
pub fn of_size(size: u32, are_owners: bool) -> Vec<RankClass> {
    let side =
        (1..=size).take_while(|side| side * side * side <= size).last().filter(|side| side.pow(3) == size);
    let cube = side.map_or(Cube::No, |side| Cube::Of(Form::of(side as i32)));
    let class = |rank: u32| RankClass {
        owner: are_owners.then_some(Rank(rank)),
        rank: Form::of(rank as i32),
        size: Form::of(size as i32),
        cube,
    };
    (0..size).map(class).collect()
}

/// The classes of a job of any size: each of the first few ranks, the later even ranks, and the later odd
/// ranks. Each of these comes once as the job's last rank, and once with `1 + g` ranks after it.
pub fn of_any_size() -> Vec<RankClass> {
    let mut classes = Vec::new();
    for first in 0..SEPARATE_RANKS + 2 {
        let rank = Form::of(first).with(R, if first < SEPARATE_RANKS { 0 } else { 2 });
        for size in [rank + 1, (rank + 2).with(G, 1)] {
            classes.push(RankClass { owner: None, rank, size, cube: Cube::AnalysedSeparately });
        }
    }
    classes
}

/// The classes of three jobs whose size is a cube: that of 1 rank, that of 8, and any larger job, which has
/// `(3 + t)³` ranks.
pub fn of_cubes() -> Vec<Vec<RankClass>> {
    let larger = RankClass {
        owner: None,
        rank: Form::of(0).with(R, 1),
        size: Form([27, 0, 0, 27, 9, 1]),
        cube: Cube::Of(Form::of(3).with(T, 1)),
    };
    vec![of_size(1, false), of_size(8, false), vec![larger]]
}

/// The variable `side` of a product `side * side * side`, by which a program checks that its ranks make a cube.
pub fn cubed_variable(product: &Expr) -> Option<&Slot> {
    let Expr::Binary(BinaryOp::Mul, square, third) = product else { return None };
    match (&**square, &**third) {
        (Expr::Binary(BinaryOp::Mul, first, second), Expr::Read(slot))
            if first == third && second == third =>
        {
            Some(slot)
        }
        _ => None,
    }
}

/// What follows when a sender of one class names a receiver of another as its peer. Each class has unknowns
/// of its own, and this relates them, so that values on the two ranks can be compared.
pub struct PeerRelation {
    sender: RankClass,
    /// What must hold of the sender's unknowns for its peer to be in the receiver's class.
    constraints: Constraints,
    /// The receiver's `r` and `g` in the sender's unknowns. Both are doubled, since the classes of even and
    /// odd ranks have `r = (peer - first) / 2`.
    doubled_unknowns: Option<[Form; 2]>,
}

impl PeerRelation {
    /// `None` if the sender's `peer` can't be a rank of the class `receiver`.
    pub fn new(sender: RankClass, peer: Int, receiver: RankClass) -> Option<PeerRelation> {
        if !Int::Exact(sender.size).overlaps(Int::Exact(receiver.size)) {
            return None;
        }
        let mut relation =
            PeerRelation { sender, constraints: Constraints::default(), doubled_unknowns: None };
        let Some(peer) = peer.form() else {
            return peer.overlaps(Int::Exact(receiver.rank)).then_some(relation);
        };

        // The peer must be `first + stride * r`.
        let (first, stride) = (receiver.rank.0[0], receiver.rank.0[R]);
        let past_first = peer.plus(-1, Form::of(first));
        let constraints = match stride {
            0 => Constraints::default().and_zero(past_first)?,
            1 => Constraints::default(),
            _ => Constraints::default().and_not_negative(past_first)?.and_even(past_first)?,
        };
        // Unless the receiver is the last rank, the size must be `peer + 2 + g`.
        let gap = sender.size.plus(-1, peer).and_then(|later| later.plus(1, Form::of(-2)));
        let scaled = |form: Option<Form>, factor: i32| Form::default().plus(factor, form?);
        let doubled_r = scaled(past_first, if stride == 1 { 2 } else { 1 });
        relation.doubled_unknowns = doubled_r.zip(scaled(gap, 2)).map(<[Form; 2]>::from);
        relation.constraints = match receiver.size.0[G] {
            0 => constraints.and_zero(relation.doubled_difference(receiver.size, sender.size))?,
            _ => constraints.and_not_negative(gap)?,
        };
        Some(relation)
    }

    /// Twice the difference between a value on the receiver and one on the sender, in the sender's unknowns.
    fn doubled_difference(&self, on_receiver: Form, on_sender: Form) -> Option<Form> {
        let rest = Form::default().plus(2, on_receiver.with(R, 0).with(G, 0))?.plus(-2, on_sender)?;
        match self.doubled_unknowns {
            Some([r, g]) => rest.plus(on_receiver.0[R], r)?.plus(on_receiver.0[G], g),
            None => (on_receiver.0[R] == 0 && on_receiver.0[G] == 0).then_some(rest),
        }
    }

    /// Whether a value on the receiver equals one on the sender.
    pub fn equals(&self, on_receiver: Int, on_sender: Int) -> Truth {
        match (on_receiver, on_sender) {
            _ if !on_receiver.overlaps(on_sender) => Truth::No,
            (Int::Exact(on_receiver), Int::Exact(on_sender)) => {
                self.constraints.is_zero(self.doubled_difference(on_receiver, on_sender))
            }
            _ => Truth::Maybe,
        }
    }

    /// Whether the receiver's `source` is the sender's rank.
    pub fn is_sender(&self, source: Int) -> Truth {
        self.equals(source, Int::Exact(self.sender.rank))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The class of `rank`, and its unknowns.
    fn class_of(rank: i32, size: i32) -> (RankClass, [i32; 2]) {
        let fits = |class: RankClass| {
            let points = (0..size).flat_map(|r| (0..size).map(move |g| [r, g]));
            points
                .into_iter()
                .find(|point| (value_at(class.rank, *point), value_at(class.size, *point)) == (rank, size))
                .map(|point| (class, point))
        };
        let [only] = Vec::from_iter(of_any_size().into_iter().filter_map(fits))[..] else {
            panic!("{rank} of {size}")
        };
        only
    }

    fn value_at(form: Form, [r, g]: [i32; 2]) -> i32 {
        form.0[0] + form.0[R] * r + form.0[G] * g
    }

    #[test]
    fn ranks_that_name_each_other_in_some_job_are_related() {
        let peers = |class: RankClass| {
            [class.rank + 1, class.rank - 1, class.rank - 2, class.size - 1, Form::of(0), Form::of(5)]
        };
        for (size, rank) in (1..10).flat_map(|size| (0..size).map(move |rank| (size, rank))) {
            let (from, point) = class_of(rank, size);
            for peer in peers(from).into_iter().filter(|peer| (0..size).contains(&value_at(*peer, point))) {
                let (to, other_point) = class_of(value_at(peer, point), size);
                let relation = PeerRelation::new(from, Int::Exact(peer), to).unwrap();
                for source in peers(to) {
                    let wrong = if value_at(source, other_point) == rank { Truth::No } else { Truth::Yes };
                    assert_ne!(
                        relation.is_sender(Int::Exact(source)),
                        wrong,
                        "{rank} of {size}: {peer:?} {source:?}"
                    );
                }
            }
        }
    }
}
