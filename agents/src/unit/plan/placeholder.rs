//! Stand-ins inside a plan's C++ text, for parts that are not known when a statement is written.
//! A placeholder is a number between two control characters, which no C++ of a plan otherwise holds.

#[derive(Clone, Copy)]
pub enum Placeholder {
    /// Stands for the value of the input parameter with this number. It stays in the finished plan.
    Input,
    /// Stands for a length, by its number among the builder's deferred lengths. None is left in a finished plan.
    Length,
}

impl Placeholder {
    fn delimiter(self) -> char {
        match self {
            Placeholder::Input => '\u{1}',
            Placeholder::Length => '\u{2}',
        }
    }

    /// The text that stands for `number`.
    pub fn text(self, number: usize) -> String {
        let delimiter = self.delimiter();
        format!("{delimiter}{number}{delimiter}")
    }

    /// `text` with each placeholder of this kind replaced by the `value` for its number.
    pub fn replace(self, text: &str, value: impl Fn(usize) -> String) -> String {
        // Split at the delimiters, the text has a placeholder's number at every odd position.
        let replaced = |(position, part): (usize, &str)| match part.parse() {
            Ok(number) if position % 2 == 1 => value(number),
            _ => part.into(),
        };
        text.split(self.delimiter()).enumerate().map(replaced).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Placeholder::{Input, Length};

    #[test]
    fn only_placeholders_of_one_kind_are_replaced() {
        let text = format!("7{}7{}", Input.text(0), Length.text(1));
        assert_eq!(Input.replace(&text, |number| format!("<{number}>")), format!("7<0>7{}", Length.text(1)));
    }
}
