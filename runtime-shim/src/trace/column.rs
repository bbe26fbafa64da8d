//! A list of numbers, each held in as few bytes as the largest needs. A trace may have a billion operations,
//! so each of their fields is kept in one of these.

#[derive(Debug)]
pub enum Column {
    /// One value, and how many times it repeats.
    Same(u32, usize),
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
}

impl Default for Column {
    fn default() -> Column {
        Column::Same(0, 0)
    }
}

impl Column {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Column::Same(_, count) => *count,
            Column::Bytes(values) => values.len(),
            Column::Halves(values) => values.len(),
            Column::Words(values) => values.len(),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        match self {
            Column::Same(value, _) => *value,
            Column::Bytes(values) => values[index].into(),
            Column::Halves(values) => values[index].into(),
            Column::Words(values) => values[index],
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: u32) {
        match self {
            Column::Same(same, count) if *same == value => *count += 1,
            Column::Bytes(values) if value <= u8::MAX.into() => values.push(value as u8),
            Column::Halves(values) if value <= u16::MAX.into() => values.push(value as u16),
            Column::Words(values) => values.push(value),
            _ => self.widen(self.len(), value),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, value: u32) {
        match self {
            Column::Same(same, _) if *same == value => {}
            Column::Bytes(values) if value <= u8::MAX.into() => values[index] = value as u8,
            Column::Halves(values) if value <= u16::MAX.into() => values[index] = value as u16,
            Column::Words(values) => values[index] = value,
            _ => self.widen(index, value),
        }
    }

    /// Sets or adds a value that doesn't fit, by rebuilding the column with the width that it needs.
    #[cold]
    fn widen(&mut self, index: usize, value: u32) {
        let values = (0..self.len().max(index + 1))
            .map(|position| if position == index { value } else { self.get(position) });
        *self = match values.clone().max().unwrap_or(0) {
            _ if self.len() == 0 => Column::Same(value, 1),
            0..=0xff => Column::Bytes(values.map(|value| value as u8).collect()),
            0x100..=0xffff => Column::Halves(values.map(|value| value as u16).collect()),
            _ => Column::Words(values.collect()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vector_would_through_every_width() {
        let mut column = Column::default();
        let mut plain = Vec::new();
        for (step, value) in [7, 7, 7, 0, 255, 256, 3, 65_535, 65_536, u32::MAX, 1].into_iter().enumerate() {
            column.push(7);
            plain.push(7);
            column.set(step / 2, value);
            plain[step / 2] = value;
            assert_eq!(Vec::from_iter((0..column.len()).map(|index| column.get(index))), plain);
        }
    }
}
