//! A rank's sends, receives and collectives as they are held in memory, in a few bytes each.
//! [`super::RecordReader`] fills these lists, and `vali_eval` reads them.

use std::ops::Index;

use super::calls::{Action, Collective, Operation};
use super::column::Column;

/// Sends, receives and probes, in posting order.
///
/// A loop makes the same few operations again and again, so each operation holds only the index of its
/// *form*, its tag and its count. A form is an [`Operation`] with 0 for its tags, its count and its choice,
/// and with its batch as a distance back from itself. What is worked out from a form's other fields holds for
/// all of its operations.
///
/// A *choice* is a wildcard that a schedule can force. A *batch* is the receives that one call completed.
#[derive(Debug, Default)]
pub struct Operations {
    pub(super) forms: Vec<Operation>,
    pub(super) form_ids: Column,
    pub(super) tags: Column,
    pub(super) counts: Column,
    /// For the first receive of a batch, the id of the list of uses that the batch's data reached; otherwise
    /// 0.
    pub(super) use_lists: Column,
    /// The links of the lists of uses, which share their tails. List `n` is at `n - 1`, as the id of an
    /// earlier list and the number of one more use (see [`Operations::uses`]). List 0 is empty.
    pub(super) use_links: Vec<(u32, u32)>,
    /// The indices of the wildcards that a schedule can force.
    pub(super) choices: Vec<u32>,
}

impl Operations {
    #[inline]
    pub fn len(&self) -> usize {
        self.form_ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The whole operation, put together from its form and its other fields.
    pub fn at(&self, index: usize) -> Operation {
        let mut operation = *self.form(index);
        operation.tag = operation.tag.map(|_| self.tag(index));
        operation.data.count = self.count(index);
        if let Action::Receive(receive) = &mut operation.action {
            receive.choice =
                receive.choice.map(|_| self.choices.partition_point(|choice| (*choice as usize) < index));
            if let Some(arrival) = &mut receive.arrival {
                arrival.tag = self.tag(index);
                arrival.batch = (index as u32 + 1).wrapping_sub(arrival.batch);
            }
        }
        operation
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Operation> + ExactSizeIterator {
        (0..self.len()).map(|index| self.at(index))
    }

    /// Every distinct form, including those that operations had before they completed.
    pub fn forms(&self) -> &[Operation] {
        &self.forms
    }

    /// The position of an operation's form in [`Operations::forms`].
    #[inline]
    pub fn form_id(&self, index: usize) -> usize {
        self.form_ids.get(index) as usize
    }

    /// The operation's form, whose tags, count, choice and batch are not the real values. [`Operations::at`]
    /// gives those.
    #[inline]
    pub fn form(&self, index: usize) -> &Operation {
        &self.forms[self.form_id(index)]
    }

    /// The indices of the operations whose form is wanted. `is_wanted` gets forms, not whole operations.
    pub fn indices(&self, is_wanted: impl Fn(&Operation) -> bool) -> impl Iterator<Item = usize> {
        let wanted = Vec::from_iter(self.forms.iter().map(is_wanted));
        let end = if wanted.contains(&true) { self.len() } else { 0 };
        (0..end).filter(move |index| wanted[self.form_id(*index)])
    }

    /// The tag that the operation names, or for `MPI_ANY_TAG` the one that arrived.
    #[inline]
    pub fn tag(&self, index: usize) -> i32 {
        self.tags.get(index) as i32
    }

    #[inline]
    pub fn count(&self, index: usize) -> u32 {
        self.counts.get(index)
    }

    /// The indices of the wildcards that a schedule can force, in order.
    pub fn choices(&self) -> impl ExactSizeIterator<Item = usize> {
        self.choices.iter().map(|index| *index as usize)
    }

    /// The id of the list of uses that a receive's batch reached, or 0, the empty list, for any other
    /// operation. [`Operations::uses`] gives the uses.
    #[inline]
    pub fn use_list(&self, index: usize) -> u32 {
        let first =
            self.form(index).arrival().map(|arrival| (index as u32).wrapping_sub(arrival.batch) as usize);
        first.filter(|first| *first < self.len()).map_or(0, |first| self.use_lists.get(first))
    }

    /// The numbers of a list's uses, latest first. A use may occur more than once. Its *number* is its id in
    /// its function, plus the first number that the trace gives that function. See [`crate::format`].
    pub fn uses(&self, list: u32) -> impl Iterator<Item = u32> {
        let link = |list: u32| self.use_links.get((list as usize).checked_sub(1)?);
        std::iter::successors(link(list), move |(rest, _)| link(*rest)).map(|(_, number)| *number)
    }
}

/// Collective calls in order. Calls that are equal share one *form*.
#[derive(Debug, Default)]
pub struct Collectives {
    pub(super) forms: Vec<Collective>,
    pub(super) form_ids: Column,
}

impl Collectives {
    #[inline]
    pub fn len(&self) -> usize {
        self.form_ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Collective> + ExactSizeIterator {
        (0..self.len()).map(|index| &self[index])
    }

    /// The distinct calls.
    pub fn forms(&self) -> &[Collective] {
        &self.forms
    }

    #[inline]
    pub fn form_id(&self, index: usize) -> usize {
        self.form_ids.get(index) as usize
    }
}

impl Index<usize> for Collectives {
    type Output = Collective;

    #[inline]
    fn index(&self, index: usize) -> &Collective {
        &self.forms[self.form_id(index)]
    }
}
