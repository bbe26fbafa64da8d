//! Undoes the `#line` directives of a generated file. Where they name a file that doesn't exist, such as a grammar
//! that was not shipped, reports show the lines of the generated file instead.

use crate::lexer;

/// A `#line` directive, and the lines from there to the next one.
struct Section {
    /// The real number of the line after the directive.
    real: u32,
    /// The number that the directive gives that line.
    presumed: u32,
    length: u32,
    /// The name in force, as it is spelled. It is empty until a directive gives one.
    name: Vec<u8>,
}

/// The directives of one file, and the one that the preprocessor has got to.
pub struct LineDirectives {
    sections: Vec<Section>,
    current: Option<usize>,
}

/// The number and the name in `#line 7 "name"` or `# 7 "name"`.
fn parse(line: &[u8]) -> Option<(u32, Option<&[u8]>)> {
    let rest = line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start();
    let rest = rest.strip_prefix(b"line").unwrap_or(rest);
    let mut tokens = Vec::new();
    lexer::line(rest, 0, &mut tokens);
    let mut words = tokens.into_iter().map(|token| &rest[token]);
    let number = std::str::from_utf8(words.next()?).ok()?.parse().ok()?;
    let name = words.next().and_then(|word| word.strip_prefix(b"\"")?.strip_suffix(b"\""));
    Some((number, name))
}

impl LineDirectives {
    pub fn new(contents: &[u8]) -> LineDirectives {
        let mut sections = Vec::<Section>::new();
        for (number, line) in (1..).zip(contents.split(|byte| *byte == b'\n')) {
            if let Some(last) = sections.last_mut() {
                last.length += 1;
            }
            if let Some((presumed, name)) = parse(line) {
                let name = name.or(sections.last().map(|last| &last.name[..])).unwrap_or_default().to_vec();
                sections.push(Section { real: number + 1, presumed, length: 0, name });
            }
        }
        LineDirectives { sections, current: None }
    }

    /// Follows a line marker in the preprocessor's output, and gives the real number of the line that it
    /// names. Markers must come in order. It gives `None` for a marker that no directive explains.
    ///
    /// A marker stands either for a directive, or for skipped lines after the current one.
    pub fn follow(&mut self, name: &[u8], number: u32) -> Option<u32> {
        let sections = &self.sections;
        let starts = |index: &usize| sections[*index].name == name && sections[*index].presumed == number;
        let holds = |index: &usize| {
            let section = &sections[*index];
            section.name == name && number.checked_sub(section.presumed).is_some_and(|at| at < section.length)
        };
        let later = self.current.map_or(0, |current| current + 1)..sections.len();
        let next = later.clone().next().filter(starts);
        let found = next
            .or(self.current.filter(holds))
            .or_else(|| later.clone().find(starts))
            .or_else(|| later.clone().find(holds))?;
        self.current = Some(found);
        Some(sections[found].real + (number - sections[found].presumed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_for_directives_and_for_skipped_lines_lead_to_the_real_line() {
        let text = b"a\n#line 20 \"g.y\"\nb\n\n\nc\n# 8 \"g.c\"\nd\n  #  line 20 \"g.y\"\ne\n#line 50\nf\n";
        let mut directives = LineDirectives::new(text);
        let markers = [("g.y", 20), ("g.y", 23), ("g.c", 8), ("g.y", 20), ("g.y", 50), ("other", 1)];
        let real = markers.map(|(name, number)| directives.follow(name.as_bytes(), number));
        assert_eq!(real, [Some(3), Some(6), Some(8), Some(10), Some(12), None]);
    }
}
