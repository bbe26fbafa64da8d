//! Waivers in the comments of a source file: `vali: waive CRITERIA: REASON`.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use vali_elem::{Selector, Waiver, criteria};

const FORM: &str = "write `vali: waive: REASON` or `vali: waive CRITERION: REASON`";

#[derive(Default)]
struct Line<'a> {
    has_code: bool,
    comments: Vec<&'a str>,
}

/// Tells comments from code and literals. `closing` ends the comment or raw string that a line starts in.
fn split<'a>(mut rest: &'a str, closing: &mut Option<String>) -> Line<'a> {
    let mut line = Line::default();
    loop {
        if let Some(end) = closing.take() {
            let (inside, after) =
                rest.split_once(&end).map_or((rest, None), |(own, after)| (own, Some(after)));
            line.comments.extend((end == "*/").then_some(inside));
            let Some(after) = after else {
                *closing = Some(end);
                return line;
            };
            rest = after;
        }
        let (code, from) = rest.split_at(rest.find(['/', '"', '\'']).unwrap_or(rest.len()));
        line.has_code |= !code.trim().is_empty();
        if let Some(comment) = from.strip_prefix("//") {
            line.comments.push(comment);
            return line;
        } else if let Some(after) = from.strip_prefix("/*") {
            (*closing, rest) = (Some("*/".into()), after);
            continue;
        }
        let Some(mark) = from.chars().next() else { return line };
        (line.has_code, rest) = (true, &from[1..]);
        let word = code.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
        let is_raw = mark == '"' && ["R", "LR", "uR", "UR", "u8R"].contains(&word);
        if let Some((delimiter, after)) = rest.split_once('(').filter(|_| is_raw) {
            (*closing, rest) = (Some(format!("){delimiter}\"")), after);
        } else if mark == '"' || mark == '\'' && ["", "L", "u", "U", "u8"].contains(&word) {
            let mut is_escaped = false;
            let ends = |c: char| {
                let was_escaped = is_escaped;
                is_escaped = c == '\\' && !was_escaped;
                c == mark && !was_escaped
            };
            rest = rest.split_once(ends).map_or("", |(_, after)| after);
        }
    }
}

enum Mark {
    One(Waiver),
    Begin(Waiver),
    End,
}

fn mark(comment: &str, path: &Path, line: u32) -> Result<Option<Mark>> {
    let Some(rest) = comment.split("vali:").skip(1).find_map(|rest| rest.trim_start().strip_prefix("waive"))
    else {
        return Ok(None);
    };
    let (suffix, rest) =
        rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '-').unwrap_or(rest.len()));
    let kind = match suffix {
        "" => Mark::One,
        "-begin" => Mark::Begin,
        "-end" => return Ok(Some(Mark::End)),
        _ => bail!("`waive{suffix}` is unknown; the words are `waive`, `waive-begin` and `waive-end`"),
    };
    let (names, reason) = rest.split_once(':').unwrap_or_default();
    ensure!(!reason.trim().is_empty(), "a waiver needs a reason; {FORM}");
    let names = names.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty());
    let criteria = names.map(criteria::named).collect::<Result<_>>()?;
    Ok(Some(kind(Waiver {
        origin: (path.into(), line),
        reason: reason.trim().into(),
        selector: Selector { criteria, file: Some(path.into()), lines: Some(line..=line), function: None },
        file_exists: true,
        ..Waiver::default()
    })))
}

/// A comment is for its own line or, if that has no code, for the next that has.
pub(crate) fn read(path: &Path, text: &str) -> Result<Vec<Waiver>> {
    let error = |line: u32, message: &dyn std::fmt::Display| anyhow!("{}:{line}: {message}", path.display());
    let (mut done, mut waiting, mut open, mut closing) = (Vec::new(), Vec::new(), Vec::new(), None);
    let ranging = |mut waiver: Waiver, lines| {
        waiver.selector.lines = Some(lines);
        waiver
    };
    for (number, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = split(text, &mut closing);
        for comment in line.comments {
            match mark(comment, path, number).map_err(|cause| error(number, &cause))? {
                Some(Mark::One(waiver)) => waiting.push(waiver),
                Some(Mark::Begin(waiver)) => open.push(waiver),
                Some(Mark::End) => {
                    let waiver =
                        open.pop().ok_or_else(|| error(number, &"this `waive-end` has no `waive-begin`"))?;
                    let lines = waiver.origin.1..=number;
                    done.push(ranging(waiver, lines));
                }
                None => {}
            }
        }
        if line.has_code {
            done.extend(waiting.drain(..).map(|waiver| ranging(waiver, number..=number)));
        }
    }
    if let Some(waiver) = open.last() {
        return Err(error(waiver.origin.1, &"this `waive-begin` has no `waive-end`"));
    }
    done.extend(waiting);
    done.sort_by_key(|waiver| waiver.origin.1);
    Ok(done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_comments_hold_waivers_and_each_finds_its_lines() {
        let text = r#"puts("// vali: waive: a string \" /* ");
            c = '"'; n = 1'000; /* vali: waive: own */ x = a / b;
            /* Prose.
             * vali:waive lines, Branches : next: but one
             */

            f(R"x( "
            // vali: waive: raw )x");
            // vali: waive-begin: several
            g(); // vali: waive-end"#;
        let all = read(Path::new("a.c"), &text.replace('\n', "\r\n")).unwrap();
        let found =
            all.iter().map(|own| (&*own.reason, own.selector.criteria.len(), own.selector.lines.clone()));
        assert_eq!(
            Vec::from_iter(found),
            [("own", 0, Some(2..=2)), ("next: but one", 2, Some(7..=7)), ("several", 0, Some(9..=10))]
        );
    }
}
