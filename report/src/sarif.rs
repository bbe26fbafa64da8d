//! Writes SARIF 2.1.0, which code hosts and editors show beside the source.

use std::collections::BTreeMap;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
/// What a path can't hold as it is in a URI.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Note,
    Warning,
    Error,
}

/// A kind of result.
#[derive(Clone, Debug)]
pub struct Rule {
    pub id: String,
    pub description: String,
    /// What to do about it.
    pub help: String,
}

#[derive(Clone, Debug)]
pub struct Location {
    /// Absolute, or relative to the root of the checkout.
    pub file: String,
    /// From 1; 0 if it is not known.
    pub line: u32,
    /// What happens there, or nothing.
    pub note: String,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub level: Level,
    pub message: String,
    /// The first is where it is shown, and the rest are related to it.
    pub locations: Vec<Location>,
    /// Why the user has accepted it.
    pub suppressed: Option<String>,
}

/// One run of vali.
#[derive(Default)]
pub struct Log {
    rules: BTreeMap<String, Rule>,
    results: Vec<(String, Entry)>,
    /// What the run left out or warns of. These are no results, so they raise no alerts.
    notifications: Vec<(String, Option<Location>)>,
}

impl Location {
    fn json(&self) -> Value {
        let scheme = if Path::new(&self.file).is_absolute() { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(&self.file, RESERVED));
        let mut location = json!({ "physicalLocation": { "artifactLocation": { "uri": uri } } });
        if self.line > 0 {
            location["physicalLocation"]["region"] = json!({ "startLine": self.line });
        }
        if !self.note.is_empty() {
            location["message"] = json!({ "text": self.note });
        }
        location
    }
}

impl Log {
    /// The first rule that is given for an id stands.
    pub fn add(&mut self, rule: Rule, entry: Entry) {
        self.results.push((rule.id.clone(), entry));
        self.rules.entry(rule.id.clone()).or_insert(rule);
    }

    pub fn notify(&mut self, message: String, location: Option<Location>) {
        self.notifications.push((message, location));
    }

    pub fn json(&self) -> String {
        let rule = |rule: &Rule| {
            json!({
                "id": rule.id,
                "shortDescription": { "text": rule.description },
                "help": { "text": rule.help },
            })
        };
        let result = |(rule, entry): &(String, Entry)| {
            let mut locations = entry.locations.iter().map(Location::json);
            let mut result = json!({
                "ruleId": rule,
                "ruleIndex": self.rules.keys().position(|own| own == rule),
                "level": entry.level,
                "message": { "text": entry.message },
                "locations": Vec::from_iter(locations.next()),
            });
            // The schema wants related locations to differ, which their ids see to.
            let numbered = locations.zip(1..).map(|(mut location, id)| {
                location["id"] = id.into();
                location
            });
            result["relatedLocations"] = numbered.collect();
            if let Some(reason) = &entry.suppressed {
                result["suppressions"] = json!([{ "kind": "external", "justification": reason }]);
            }
            result
        };
        let rules = Vec::from_iter(self.rules.values().map(rule));
        let driver = json!({ "name": "vali", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
        let mut run = json!({ "tool": { "driver": driver }, "results": Vec::from_iter(self.results.iter().map(result)) });
        if !self.notifications.is_empty() {
            let notification = |(message, location): &(String, Option<Location>)| {
                let locations = Vec::from_iter(location.iter().map(Location::json));
                json!({ "level": Level::Warning, "message": { "text": message }, "locations": locations })
            };
            let all = Vec::from_iter(self.notifications.iter().map(notification));
            run["invocations"] = json!([{ "executionSuccessful": true, "toolExecutionNotifications": all }]);
        }
        format!("{:#}\n", json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_points_to_its_rule_and_to_paths_as_uris() {
        let rule = |id: &str| Rule { id: id.into(), description: "d".into(), help: "h".into() };
        let at = |file: &str, line| Location { file: file.into(), line, note: String::new() };
        let entry =
            |locations| Entry { level: Level::Error, message: "m".into(), locations, suppressed: None };
        let mut log = Log::default();
        log.add(rule("z"), entry(vec![at("my dir/é.c", 3), at("/a.c", 0)]));
        log.add(rule("a"), entry(Vec::new()));
        let log: Value = serde_json::from_str(&log.json()).unwrap();
        let first = &log["runs"][0]["results"][0];
        assert_eq!(
            (&first["ruleIndex"], &log["runs"][0]["tool"]["driver"]["rules"][1]["id"]),
            (&json!(1), &json!("z"))
        );
        assert_eq!(first["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "my%20dir/%C3%A9.c");
        assert_eq!(
            first["relatedLocations"][0]["physicalLocation"],
            json!({ "artifactLocation": { "uri": "file:///a.c" } })
        );
    }
}
