//! The JSON in which a model proposes inputs, and how much of a proposal is taken. Throughout, `start` is the
//! user's invocation, and `ranks` are the rank counts that the user allows.

use std::ops::RangeInclusive;
use std::path::Path;

use serde_json::{Value, json};
use vali_exec::Invocation;

use crate::program::search::inputs::Number;

/// How many inputs are taken from one reply.
const MAX_PROPOSALS: usize = 3;

fn has_numeric_argument(start: &Invocation) -> bool {
    start.arguments.iter().any(|word| Number::parse(word).is_some())
}

/// The JSON Schema of a reply. It has only the parts of the invocation that may change.
pub fn schema(start: &Invocation, ranks: &RangeInclusive<u32>) -> Value {
    let mut parts = serde_json::Map::from_iter([("stdin".into(), json!({ "type": "string" }))]);
    if has_numeric_argument(start) {
        let count = start.arguments.len();
        let words =
            json!({ "type": "array", "items": { "type": "string" }, "minItems": count, "maxItems": count });
        parts.insert("arguments".into(), words);
    }
    if ranks.start() < ranks.end() {
        parts.insert(
            "ranks".into(),
            json!({ "type": "integer", "minimum": ranks.start(), "maximum": ranks.end() }),
        );
    }
    let required = Vec::from_iter(parts.keys());
    let one =
        json!({ "type": "object", "properties": parts, "required": required, "additionalProperties": false });
    let inputs = json!({ "type": "array", "items": one, "minItems": 1, "maxItems": MAX_PROPOSALS });
    json!({ "type": "object", "properties": { "inputs": inputs }, "required": ["inputs"], "additionalProperties": false })
}

/// The schema in words, since most servers enforce it without showing it to the model.
pub fn instructions(start: &Invocation, ranks: &RangeInclusive<u32>) -> String {
    let mut text = format!(
        "Propose up to {MAX_PROPOSALS} new inputs that cover what is not covered yet, and that the program accepts. \
         Reply with a JSON object whose \"inputs\" is a list of objects. In each, \"stdin\" is all of standard input."
    );
    if has_numeric_argument(start) {
        text += " \"arguments\" is the same list as above, in which only the numbers may change.";
    }
    if ranks.start() < ranks.end() {
        text += &format!(" \"ranks\" is from {} to {}.", ranks.start(), ranks.end());
    }
    text
}

/// The inputs that a reply proposes. Whatever a proposal leaves out, or may not change, is as in `start`.
pub fn read(reply: &Value, start: &Invocation, ranks: &RangeInclusive<u32>) -> Vec<Invocation> {
    let listed = reply.get("inputs").unwrap_or(reply);
    let proposals = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
    proposals.iter().filter_map(|proposal| invocation(proposal, start, ranks)).take(MAX_PROPOSALS).collect()
}

/// It is `None` if `proposal` has none of the parts, or names a new path outside the working folder.
fn invocation(proposal: &Value, start: &Invocation, ranks: &RangeInclusive<u32>) -> Option<Invocation> {
    ["stdin", "arguments", "ranks"].iter().find_map(|part| proposal.get(part))?;
    let mut invocation = start.clone();
    if let Some(words) = proposal["arguments"].as_array().filter(|words| words.len() == start.arguments.len())
    {
        let arguments = words.iter().map(|word| word.as_str().map_or_else(|| word.to_string(), String::from));
        for (argument, proposed) in invocation.arguments.iter_mut().zip(arguments) {
            if let (Some(old), Some(new)) = (Number::parse(argument), Number::parse(&proposed))
                && new != old
            {
                *argument = old.with_value(new.value()).to_string();
            }
        }
    }
    let count = proposal["ranks"].as_u64().and_then(|count| u32::try_from(count).ok());
    invocation.ranks = count.filter(|count| ranks.contains(count)).unwrap_or(start.ranks);
    if let Some(stdin) = proposal["stdin"].as_str() {
        let given = String::from_utf8_lossy(&start.stdin);
        if outside_paths(stdin).any(|path| outside_paths(&given).all(|known| known != path)) {
            return None;
        }
        invocation.stdin = stdin.into();
        if !stdin.is_empty() && !stdin.ends_with('\n') {
            invocation.stdin.push(b'\n');
        }
    }
    Some(invocation)
}

/// Words that would lead a program out of its scratch folder, if it took them for files.
fn outside_paths(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "=,;:\"'<>()".contains(c)).filter(|word| {
        let is_absolute = |rest: &str| !rest.is_empty() && (rest.contains('/') || Path::new(word).exists());
        word.strip_prefix('/').is_some_and(is_absolute) || word.starts_with("~/") || word.contains("../")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start() -> Invocation {
        let arguments = ["-o", "out.txt", "8", "0.5"].map(String::from).into();
        Invocation {
            ranks: 2,
            threads: Some(3),
            arguments,
            stdin: b"read /data/mesh\n".into(),
            ..Invocation::default()
        }
    }

    fn taken(proposal: Value) -> Vec<Invocation> {
        read(&json!({ "inputs": [proposal] }), &start(), &(2..=4))
    }

    #[test]
    fn only_arguments_that_are_numbers_change_and_only_to_numbers() {
        for (proposed, expected) in [
            (json!(["-x", "other.txt", "9", 2]), "-o out.txt 9 2.0"),
            (json!(["1", "2", "file", "0.25"]), "-o out.txt 8 0.25"),
            (json!(["-o", "out.txt", "2.5", null]), "-o out.txt 2 0.5"),
            (json!(["9", "1.5"]), "-o out.txt 8 0.5"),
            (json!(["-o", "out.txt", "9", "1", "--force"]), "-o out.txt 8 0.5"),
        ] {
            assert_eq!(taken(json!({ "arguments": proposed }))[0].arguments.join(" "), expected);
        }
    }

    #[test]
    fn ranks_stay_in_their_range() {
        let ranks = [4, 5, 0, -3].map(|count| taken(json!({ "ranks": count }))[0].ranks);
        assert_eq!(ranks, [4, 2, 2, 2]);
    }

    #[test]
    fn input_is_free_text_but_names_no_new_path_outside() {
        for text in ["/quit", "6 / 2", "write /data/mesh", "write out/mesh"] {
            let stdin = format!("{text}\n").into();
            assert_eq!(taken(json!({ "stdin": text })), [Invocation { stdin, ..start() }]);
        }
        for text in ["write /data/other", "file=../mesh", "write ~/mesh"] {
            assert_eq!(taken(json!({ "stdin": text })), []);
        }
    }

    #[test]
    fn json_of_another_shape_proposes_nothing() {
        for reply in [json!(3), json!({ "inputs": ["a", {}] }), json!({ "answer": "a" })] {
            assert_eq!(read(&reply, &start(), &(2..=2)), []);
        }
    }
}
