//! What a rank is expected to print, with holes for what varies from run to run.
//!
//! In a pattern, `[..]` stands for any text within a line and a line `[...]` for any lines. A first line
//! `[any order]` lets the lines come in any order. Spacing is ignored, and decimals have a tolerance.

const ANY_TEXT: &str = "[..]";
const ANY_LINES: &str = "[...]";
const ANY_ORDER: &str = "[any order]";
const RELATIVE_TOLERANCE: f64 = 1e-6;
const ABSOLUTE_TOLERANCE: f64 = 1e-12;
/// On a line with one of these words, decimals are timings even if they happened not to vary.
const CLOCK_WORDS: [&str; 12] = [
    "elapsed", "wall", "wtime", "runtime", "took", "sec", "secs", "seconds", "ms", "usec", "mflops", "gflops",
];

/// A rank's output as text. `volatile_strings`, such as the host's name, become holes.
pub fn text(bytes: &[u8], volatile_strings: &[String]) -> String {
    let escaped =
        |chunk: std::str::Utf8Chunk| chunk.valid().to_owned() + &chunk.invalid().escape_ascii().to_string();
    let mut text: String = bytes.utf8_chunks().map(escaped).collect();
    for accident in
        volatile_strings.iter().filter(|accident| accident.contains(|c: char| !c.is_ascii_digit()))
    {
        let (mut out, mut from) = (String::new(), 0);
        for (at, _) in text.match_indices(accident.as_str()) {
            let end = at + accident.len();
            if !text[..at].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
            {
                out.extend([&text[from..at], ANY_TEXT]);
                from = end;
            }
        }
        text = out + &text[from..];
    }
    text
}

/// The length of the number that `text` starts with, or 0.
fn number_length(text: &[u8]) -> usize {
    let digits = |from: usize| {
        from + text[from.min(text.len())..].iter().take_while(|byte| byte.is_ascii_digit()).count()
    };
    let sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'-' | b'+')));
    let mut end = digits(sign(0));
    if end == sign(0) {
        return 0;
    }
    if text.get(end) == Some(&b'.') && digits(end + 1) > end + 1 {
        end = digits(end + 1);
    }
    if matches!(text.get(end), Some(b'e' | b'E')) && digits(sign(end + 1)) > sign(end + 1) {
        end = digits(sign(end + 1));
    }
    end
}

/// Numbers, words, holes and single marks, each with its offset.
fn tokens(line: &str) -> Vec<(usize, &str)> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = line[at..].chars().next() {
        let rest = &line[at..];
        let word = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
        let length = match number_length(rest.as_bytes()) {
            _ if rest.starts_with(ANY_TEXT) => ANY_TEXT.len(),
            number => number.max(word).max(first.len_utf8()),
        };
        tokens.extend((!first.is_whitespace()).then_some((at, &rest[..length])));
        at += length;
    }
    tokens
}

fn is_decimal(token: &str) -> bool {
    number_length(token.as_bytes()) == token.len() && token.contains(['.', 'e', 'E'])
}

fn same_token(a: &str, b: &str) -> bool {
    let close = |(x, y): (f64, f64)| {
        // Rounding may tip the last printed digit, which matters little once there are five.
        let digits = a
            .split(['e', 'E'])
            .next()
            .unwrap_or(a)
            .trim_start_matches(['-', '+', '0', '.'])
            .bytes()
            .filter(u8::is_ascii_digit)
            .count();
        let last_digit = if digits >= 5 {
            1.5 * 10f64.powi(x.abs().log10().floor() as i32 + 1 - digits as i32)
        } else {
            0.0
        };
        (x - y).abs() <= (RELATIVE_TOLERANCE * x.abs().max(y.abs())).max(ABSOLUTE_TOLERANCE).max(last_digit)
    };
    a == b || ((is_decimal(a) || is_decimal(b)) && a.parse().ok().zip(b.parse().ok()).is_some_and(close))
}

/// Whether `items` fit `pattern`, in which `hole` stands for any run of them.
fn fits(pattern: &[&str], items: &[&str], hole: &str, same: fn(&str, &str) -> bool) -> bool {
    let (mut p, mut i, mut retry) = (0, 0, None);
    while i < items.len() {
        match (pattern.get(p), retry) {
            (Some(own), _) if *own == hole => (p, retry) = (p + 1, Some((p + 1, i))),
            (Some(own), _) if same(own, items[i]) => (p, i) = (p + 1, i + 1),
            (_, Some((after_hole, taken))) => {
                (p, i, retry) = (after_hole, taken + 1, Some((after_hole, taken + 1)))
            }
            _ => return false,
        }
    }
    pattern[p..].iter().all(|own| *own == hole)
}

fn same_line(pattern: &str, line: &str) -> bool {
    let words = |line| Vec::from_iter(tokens(line).into_iter().map(|(_, token)| token));
    pattern == line || fits(&words(pattern), &words(line), ANY_TEXT, same_token)
}

/// The lines of a pattern and of an output, both sorted if the pattern allows any order.
fn comparable<'a>(pattern: &'a str, output: &'a str) -> (Vec<&'a str>, Vec<&'a str>) {
    let (mut wanted, mut lines) = (Vec::from_iter(pattern.lines()), Vec::from_iter(output.lines()));
    if wanted.first() == Some(&ANY_ORDER) && lines.first() != Some(&ANY_ORDER) {
        wanted.remove(0);
        wanted.sort_unstable();
        lines.sort_unstable();
    }
    (wanted, lines)
}

pub fn matches(pattern: &str, output: &str) -> bool {
    let (wanted, lines) = comparable(pattern, output);
    fits(&wanted, &lines, ANY_LINES, same_line)
}

/// The first line at which they part, from each. `None` is the end of the text.
pub fn first_difference<'a>(pattern: &'a str, output: &'a str) -> [Option<&'a str>; 2] {
    let (wanted, lines) = comparable(pattern, output);
    let same = wanted.iter().zip(&lines).take_while(|(wanted, line)| same_line(wanted, line)).count();
    [wanted.get(same).copied(), lines.get(same).copied()]
}

fn with_holes(line: &str, is_hole: impl Fn(usize, &str) -> bool) -> String {
    let (mut out, mut from) = (String::new(), 0);
    for (_, (at, token)) in
        tokens(line).into_iter().enumerate().filter(|(index, (_, token))| is_hole(*index, token))
    {
        out.extend([&line[from..at], ANY_TEXT]);
        from = at + token.len();
    }
    out + &line[from..]
}

/// The pattern for an output that has been seen once.
pub fn pattern(output: &str) -> String {
    let line = |line: &str| {
        let words = Vec::from_iter(tokens(line).into_iter().map(|(_, token)| token.to_lowercase()));
        let is_timing = words.iter().any(|word| CLOCK_WORDS.contains(&word.as_str()));
        let is_clock = |index: usize| {
            (index.saturating_sub(4)..=index).any(|start| matches!(words.get(start..start + 5), Some([h, a, m, b, s]) if a == ":" && b == ":" && [h, m, s].iter().all(|part| part.len() == 2 && number_length(part.as_bytes()) == 2)))
        };
        // The date beside a time of day would change tomorrow.
        if (0..words.len()).any(is_clock) {
            ANY_TEXT.into()
        } else {
            with_holes(line, |_, token| is_timing && is_decimal(token))
        }
    };
    output.lines().map(|own| line(own) + "\n").collect()
}

/// `pattern`, with the holes that it needs to fit `output` too.
pub fn widen(pattern: &str, output: &str) -> String {
    if matches(pattern, output) {
        return pattern.into();
    }
    // Holes would sort elsewhere than the text that they stand for, so a pattern has either those or any order.
    if pattern.starts_with(ANY_ORDER) {
        return format!("{ANY_LINES}\n");
    }
    let unordered = format!("{ANY_ORDER}\n{pattern}");
    if !pattern.contains(ANY_TEXT) && !pattern.contains(ANY_LINES) && matches(&unordered, output) {
        return unordered;
    }
    let (wanted, lines) = (Vec::from_iter(pattern.lines()), Vec::from_iter(output.lines()));
    let widened = if wanted.len() == lines.len() && !wanted.contains(&ANY_LINES) {
        Vec::from_iter(wanted.iter().zip(&lines).map(|(wanted, line)| widen_line(wanted, line)))
    } else {
        around(&wanted, &lines, ANY_LINES, same_line).into_iter().map(String::from).collect()
    };
    widened.into_iter().map(|line| line + "\n").collect()
}

/// What two sequences start and end with, around a hole.
fn around<'a>(a: &[&'a str], b: &[&str], hole: &'a str, same: fn(&str, &str) -> bool) -> Vec<&'a str> {
    let agree = |(a, b): &(&&str, &&str)| **a != hole && same(a, b);
    let start = a.iter().zip(b).take_while(agree).count();
    let end = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(agree).count();
    [&a[..start], &[hole], &a[a.len() - end..]].concat()
}

fn widen_line(pattern: &str, line: &str) -> String {
    let words = |line| Vec::from_iter(tokens(line).into_iter().map(|(_, token)| token));
    let (wanted, found) = (words(pattern), words(line));
    match wanted.len() == found.len() {
        _ if same_line(pattern, line) => pattern.into(),
        true => with_holes(pattern, |index, token| !same_token(token, found[index])),
        false => around(&wanted, &found, ANY_TEXT, same_token).join(" "),
    }
}

/// A pattern that is short enough to read: its first and last lines around a hole.
pub fn abridged(pattern: &str) -> String {
    const KEPT: usize = 500;
    let lines = Vec::from_iter(pattern.lines());
    match lines.len() {
        count if count <= 2 * KEPT => pattern.into(),
        _ if pattern.starts_with(ANY_ORDER) => format!("{ANY_LINES}\n"),
        count => [&lines[..KEPT], &[ANY_LINES], &lines[count - KEPT..]].concat().join("\n") + "\n",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_tolerated_but_another_result_is_not() {
        assert!(matches("sum = 0.30000000000000004\n", "sum =  0.3\n"));
        assert!(matches("x=1.23457e+03,", "x=1.23456e+03,"));
        assert!(!matches("0.1", "0.2"));
        assert!(!matches("10000000", "10000001"));
        assert!(!matches("3\n", "3\n3\n"));
    }

    #[test]
    fn only_what_varied_becomes_a_hole() {
        assert_eq!(widen("pid 41 got 7\ndone\n", "pid 52 got 7\ndone\n"), "pid [..] got 7\ndone\n");
        assert_eq!(widen("a\nretry\nz\n", "a\nz\n"), "a\n[...]\nz\n");
        assert_eq!(widen("t1\nt2\n", "t2\nt1\n"), "[any order]\nt1\nt2\n");
        assert!(!matches("pid [..] got 7", "pid 9 got 8"));
    }

    #[test]
    fn timings_dates_and_hosts_are_holes_from_the_start() {
        assert_eq!(pattern("3 steps took 0.00 s\nnorm 0.50\n"), "3 steps took [..] s\nnorm 0.50\n");
        assert_eq!(pattern("Fri Dec 25 07:16:25 2026\n"), "[..]\n");
        assert_eq!(text(b"on vm, not kvm \xe9", &["vm".into()]), "on [..], not kvm \\xe9");
    }

    #[test]
    fn a_widened_pattern_fits_everything_that_it_was_made_from() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces =
            ["a", "b", "1", "-2.5", "1e9", " ", " ", "\n", "\n", ":", "é", "[..]", "[...]", "took", "."];
        for _ in 0..3_000 {
            let outputs = [(); 3].map(|()| {
                (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
            });
            let widened =
                outputs.iter().fold(pattern(&outputs[0]), |pattern, output| widen(&pattern, output));
            assert!(outputs.iter().all(|output| matches(&widened, output)), "{outputs:?} gave {widened:?}");
        }
    }
}
