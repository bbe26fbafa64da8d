//! Keeps a process grid in agreement with the rank count, as in `-n 4` with `-i 2 -j 2 -k 1`.
//!
//! No name gives a grid away. A value is taken to be a part of one once the program has refused a rank count,
//! and has then accepted it with that value scaled alike.

use fastrand::Rng;

use crate::program::search::inputs::{Edit, Field, Number, Setting};

/// How many values are tried as parts of a grid, and how many as sizes.
const MAX_CANDIDATES: usize = 12;

/// The values whose product must be the rank count.
#[derive(Default)]
pub struct ProcessGrid {
    pub fields: Vec<Field>,
}

/// The positive integers among the values of `settings`.
fn integers(settings: &[Setting]) -> impl Iterator<Item = (&Setting, usize, i64)> {
    settings.iter().filter(|setting| setting.occurrence == 0).flat_map(|setting| {
        setting.values.iter().enumerate().filter_map(move |(position, value)| match Number::parse(value)? {
            Number::Integer(value @ 1..) => Some((setting, position, value)),
            _ => None,
        })
    })
}

/// The edits that give some values of `settings` new numbers, with one edit for each setting.
fn with_numbers(settings: &[Setting], numbers: &[(Field, i64)]) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    for ((key, position), number) in numbers {
        if !edits.iter().any(|edit| edit.key() == Some(key)) {
            let old = settings.iter().find(|setting| setting.key == *key);
            edits.push(Edit::set(key, old.map(|setting| setting.values.clone()).unwrap_or_default()));
        }
        if let Some(Edit::Set { values, .. }) = edits.iter_mut().find(|edit| edit.key() == Some(key)) {
            values.resize(values.len().max(position + 1), "1".into());
            values[*position] = number.to_string();
        }
    }
    edits
}

/// The numbers that may be sizes, grown in proportion to the rank count and to a multiple of it.
fn grown_sizes(settings: &[Setting], from: i64, to: i64) -> Vec<(Field, i64)> {
    let grown = |size: i64| (size.saturating_mul(to.max(from)) / from).saturating_add(to - 1) / to * to;
    let sizes = integers(settings).filter(|(.., value)| *value > from.max(2)).take(MAX_CANDIDATES);
    sizes.map(|(setting, position, size)| ((setting.key.clone(), position), grown(size))).collect()
}

/// Ways to make an input that passes with `from` ranks agree with `to` ranks. Each comes with the value that it
/// takes for a part of a grid, if any.
pub fn ways_to_agree(settings: &[Setting], from: u32, to: u32) -> Vec<(Vec<Field>, Vec<Edit>)> {
    let (from, to) = (i64::from(from), i64::from(to));
    let sizes = grown_sizes(settings, from, to);
    let factors = integers(settings).filter(|(.., value)| from % value == 0 && value * to % from == 0);
    let mut ways = Vec::new();
    for (setting, position, value) in factors.take(MAX_CANDIDATES) {
        let field = (setting.key.clone(), position);
        let scaled = [(field.clone(), value * to / from)];
        ways.push((vec![field.clone()], with_numbers(settings, &scaled)));
        if to > from {
            ways.push((vec![field], with_numbers(settings, &[&sizes[..], &scaled].concat())));
        }
    }
    ways.push((Vec::new(), with_numbers(settings, &sizes)));
    ways.extend(sizes.chunks(1).map(|size| (Vec::new(), with_numbers(settings, size))));
    for (_, edits) in &mut ways {
        edits.push(Edit::Ranks(to as u32));
    }
    ways
}

impl ProcessGrid {
    pub fn add(&mut self, field: &Field) {
        if !self.fields.contains(field) {
            self.fields.push(field.clone());
        }
    }

    fn value(settings: &[Setting], (key, position): &Field) -> Option<i64> {
        let mut integers = integers(settings);
        integers.find(|(setting, at, _)| setting.key == *key && at == position).map(|(.., value)| value)
    }

    /// The rank count that the grid in `settings` asks for. It is `None` if no grid is known.
    pub fn ranks(&self, settings: &[Setting]) -> Option<u32> {
        let values = self.fields.iter().map(|field| ProcessGrid::value(settings, field).unwrap_or(1));
        let product = values.reduce(i64::saturating_mul)?;
        Some(u32::try_from(product).unwrap_or(u32::MAX))
    }

    /// The edits that take an input from `from` ranks to `to` ranks, in a random shape of the grid. Sizes grow
    /// too if `grows`.
    pub fn rescale(
        &self,
        random: &mut Rng,
        settings: &[Setting],
        [from, to]: [u32; 2],
        grows: bool,
    ) -> Vec<Edit> {
        let mut shape: Vec<(Field, i64)> = self.fields.iter().map(|field| (field.clone(), 1)).collect();
        let mut rest = i64::from(to);
        let mut factor = 2;
        while rest > 1 && !shape.is_empty() {
            if rest % factor == 0 {
                shape[random.usize(..self.fields.len())].1 *= factor;
                rest /= factor;
            } else {
                factor += 1;
            }
        }
        shape.retain(|(field, value)| ProcessGrid::value(settings, field).unwrap_or(1) != *value);
        let mut numbers = if grows { grown_sizes(settings, from.into(), to.into()) } else { Vec::new() };
        numbers.retain(|(field, _)| !self.fields.contains(field));
        numbers.extend(shape);
        let mut edits = with_numbers(settings, &numbers);
        edits.push(Edit::Ranks(to));
        edits
    }
}

#[cfg(test)]
mod tests {
    use vali_exec::Invocation;

    use super::*;
    use crate::program::search::inputs::{InputSpace, settings_in_arguments};

    fn invocation(arguments: &str) -> Invocation {
        Invocation {
            ranks: 2,
            arguments: arguments.split(' ').map(String::from).collect(),
            ..Invocation::default()
        }
    }

    #[test]
    fn a_grid_or_a_size_is_scaled_with_the_ranks() {
        let start = invocation("-P 2 1 -x 8");
        let space = InputSpace::new(&start, 1..=8, 1..=1, &[], &[]);
        let ways = ways_to_agree(&settings_in_arguments(&start.arguments), 2, 3);
        let shown: Vec<String> =
            ways.iter().map(|(_, edits)| space.apply(&start, edits).arguments.join(" ")).collect();
        assert_eq!(shown, ["-P 3 1 -x 8", "-P 3 1 -x 12", "-P 2 1 -x 12", "-P 2 1 -x 12"]);
    }

    #[test]
    fn every_shape_of_a_known_grid_has_the_rank_count_as_its_product() {
        let start = invocation("-P 2 1 -x 8");
        let space = InputSpace::new(&start, 1..=12, 1..=1, &[], &[]);
        let settings = settings_in_arguments(&start.arguments);
        let grid = ProcessGrid { fields: vec![(settings[0].key.clone(), 0), (settings[0].key.clone(), 1)] };
        for ranks in 1..=12 {
            let edits =
                grid.rescale(&mut Rng::with_seed(ranks.into()), &settings, [2, ranks], ranks % 2 == 0);
            let scaled = space.apply(&start, &edits);
            assert_eq!(grid.ranks(&settings_in_arguments(&scaled.arguments)), Some(scaled.ranks));
        }
    }
}
