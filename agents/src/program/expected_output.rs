//! What a rank is expected to print, with holes for what varies from run to run.
//!
//! In a pattern, `[..]` stands for any text within a line and a line `[...]` for any lines. A first line
//! `[any order]` lets the lines come in any order. Spacing is ignored, and decimals have a tolerance.
//!
//! A pattern starts as the output of one run, and is widened to fit each further run. So the outputs
//! `pid 41 got 7` and `pid 52 got 7` give the pattern `pid [..] got 7`.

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
    // A host that is named `1` must not make holes of the program's numbers.
    for volatile in
        volatile_strings.iter().filter(|volatile| volatile.contains(|c: char| !c.is_ascii_digit()))
    {
        let mut with_holes = String::new();
        let mut copied = 0;
        for (start, _) in text.match_indices(volatile.as_str()) {
            let end = start + volatile.len();
            if !text[..start].ends_with(char::is_alphanumeric)
                && !text[end..].starts_with(char::is_alphanumeric)
            {
                with_holes.extend([&text[copied..start], ANY_TEXT]);
                copied = end;
            }
        }
        text = with_holes + &text[copied..];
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

/// The numbers, words, holes and punctuation marks of a line, each with its offset.
fn tokens_with_offsets(line: &str) -> Vec<(usize, &str)> {
    let mut tokens = Vec::new();
    let mut offset = 0;
    while let Some(first) = line[offset..].chars().next() {
        let rest = &line[offset..];
        let length = if rest.starts_with(ANY_TEXT) {
            ANY_TEXT.len()
        } else {
            let word_length = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
            number_length(rest.as_bytes()).max(word_length).max(first.len_utf8())
        };
        if !first.is_whitespace() {
            tokens.push((offset, &rest[..length]));
        }
        offset += length;
    }
    tokens
}

fn tokens(line: &str) -> Vec<&str> {
    tokens_with_offsets(line).into_iter().map(|(_, token)| token).collect()
}

fn is_decimal(token: &str) -> bool {
    number_length(token.as_bytes()) == token.len() && token.contains(['.', 'e', 'E'])
}

/// Whether two tokens are equal, or are decimals that differ only by rounding.
fn same_token(expected: &str, found: &str) -> bool {
    if expected == found || !(is_decimal(expected) || is_decimal(found)) {
        return expected == found;
    }
    let (Ok(expected_value), Ok(found_value)) = (expected.parse::<f64>(), found.parse::<f64>()) else {
        return false;
    };
    // Rounding may tip the last printed digit, which matters little once there are five.
    let mantissa = expected.split(['e', 'E']).next().unwrap_or(expected);
    let digits = mantissa.trim_start_matches(['-', '+', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let last_digit = if digits >= 5 {
        1.5 * 10f64.powi(expected_value.abs().log10().floor() as i32 + 1 - digits as i32)
    } else {
        0.0
    };
    let relative = RELATIVE_TOLERANCE * expected_value.abs().max(found_value.abs());
    (expected_value - found_value).abs() <= relative.max(ABSOLUTE_TOLERANCE).max(last_digit)
}

/// Whether `items` fit `pattern`, in which `hole` stands for any run of items, as `*` does in a glob.
fn fits(pattern: &[&str], items: &[&str], hole: &str, same: fn(&str, &str) -> bool) -> bool {
    let mut in_pattern = 0;
    let mut in_items = 0;
    // The positions in both just after the latest hole. On a mismatch, that hole takes one more item.
    let mut after_hole = None;
    while in_items < items.len() {
        match (pattern.get(in_pattern), &mut after_hole) {
            (Some(part), _) if *part == hole => {
                in_pattern += 1;
                after_hole = Some((in_pattern, in_items));
            }
            (Some(part), _) if same(part, items[in_items]) => {
                in_pattern += 1;
                in_items += 1;
            }
            (_, Some((pattern_position, item_position))) => {
                *item_position += 1;
                in_pattern = *pattern_position;
                in_items = *item_position;
            }
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|part| *part == hole)
}

fn same_line(pattern: &str, line: &str) -> bool {
    pattern == line || fits(&tokens(pattern), &tokens(line), ANY_TEXT, same_token)
}

/// The lines of a pattern and of an output, both sorted if the pattern allows any order.
fn comparable<'a>(pattern: &'a str, output: &'a str) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut wanted: Vec<&str> = pattern.lines().collect();
    let mut lines: Vec<&str> = output.lines().collect();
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

/// The first line that differs, from the pattern and from the output. `None` is the end of the text.
pub fn first_difference<'a>(pattern: &'a str, output: &'a str) -> [Option<&'a str>; 2] {
    let (wanted, lines) = comparable(pattern, output);
    let same = wanted.iter().zip(&lines).take_while(|(wanted, line)| same_line(wanted, line)).count();
    [wanted.get(same).copied(), lines.get(same).copied()]
}

/// `line` with a hole in the place of each token for which `is_hole` holds, given its index and its text.
fn with_holes(line: &str, is_hole: impl Fn(usize, &str) -> bool) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for (index, (offset, token)) in tokens_with_offsets(line).into_iter().enumerate() {
        if is_hole(index, token) {
            result.extend([&line[copied..offset], ANY_TEXT]);
            copied = offset + token.len();
        }
    }
    result + &line[copied..]
}

/// Whether five tokens spell a time such as `07:16:25`.
fn is_time_of_day(tokens: &[&str]) -> bool {
    let is_two_digits = |token: &&&str| token.len() == 2 && number_length(token.as_bytes()) == 2;
    matches!(tokens, [hours, ":", minutes, ":", seconds] if [hours, minutes, seconds].iter().all(is_two_digits))
}

/// The pattern for an output that has been seen once. Timings and times of day are holes from the start.
pub fn pattern(output: &str) -> String {
    let mut pattern = String::new();
    for line in output.lines() {
        let tokens = tokens(line);
        // The whole line goes, since a date beside the time of day would change tomorrow.
        if tokens.windows(5).any(is_time_of_day) {
            pattern += ANY_TEXT;
        } else {
            let is_timing = tokens.iter().any(|token| CLOCK_WORDS.contains(&token.to_lowercase().as_str()));
            pattern += &with_holes(line, |_, token| is_timing && is_decimal(token));
        }
        pattern += "\n";
    }
    pattern
}

/// `pattern`, with the holes that it needs to fit `output` too.
pub fn widen(pattern: &str, output: &str) -> String {
    if matches(pattern, output) {
        return pattern.into();
    }
    // Holes would sort elsewhere than the text that they stand for, so a pattern has either holes or
    // `[any order]`, and not both.
    if pattern.starts_with(ANY_ORDER) {
        return format!("{ANY_LINES}\n");
    }
    let unordered = format!("{ANY_ORDER}\n{pattern}");
    if !pattern.contains(ANY_TEXT) && !pattern.contains(ANY_LINES) && matches(&unordered, output) {
        return unordered;
    }
    let wanted: Vec<&str> = pattern.lines().collect();
    let lines: Vec<&str> = output.lines().collect();
    let widened: Vec<String> = if wanted.len() == lines.len() && !wanted.contains(&ANY_LINES) {
        wanted.iter().zip(&lines).map(|(wanted, line)| widen_line(wanted, line)).collect()
    } else {
        common_ends(&wanted, &lines, ANY_LINES, same_line).into_iter().map(String::from).collect()
    };
    widened.into_iter().map(|line| line + "\n").collect()
}

/// The items that `pattern` and `found` both start with, then a hole, then those that both end with.
fn common_ends<'a>(
    pattern: &[&'a str],
    found: &[&str],
    hole: &'a str,
    same: fn(&str, &str) -> bool,
) -> Vec<&'a str> {
    let agree = |(wanted, item): &(&&str, &&str)| **wanted != hole && same(wanted, item);
    let start = pattern.iter().zip(found).take_while(agree).count();
    let end = pattern[start..].iter().rev().zip(found[start..].iter().rev()).take_while(agree).count();
    [&pattern[..start], &[hole], &pattern[pattern.len() - end..]].concat()
}

fn widen_line(pattern: &str, line: &str) -> String {
    let wanted = tokens(pattern);
    let found = tokens(line);
    if same_line(pattern, line) {
        pattern.into()
    } else if wanted.len() == found.len() {
        with_holes(pattern, |index, token| !same_token(token, found[index]))
    } else {
        common_ends(&wanted, &found, ANY_TEXT, same_token).join(" ")
    }
}

/// A pattern that is short enough to read: its first and last lines around a hole.
pub fn abridged(pattern: &str) -> String {
    const KEPT: usize = 500;
    let lines: Vec<&str> = pattern.lines().collect();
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
