//! Findings as reports give them: each once, with the command that reproduces it.

use vali_eval::{FindingKind, FindingSite, Reported};

use crate::sarif::{Entry, Level, Location, Log, Rule};
use crate::{Report, kinds, printable};

impl Report {
    /// Its findings, the suppressed ones too.
    pub fn sarif(&self) -> String {
        let mut log = Log::default();
        // In a message, brackets make a link and braces a placeholder.
        let text = |text: &str| {
            printable(text).replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
        };
        for Reported { finding, reproduce, reason, .. } in self.findings.iter().chain(&self.suppressed) {
            let [description, help] = kinds::explained(finding.kind).map(String::from);
            let is_leak = matches!(finding.kind, FindingKind::RequestLeak | FindingKind::ResourceLeak);
            let location = |site: &FindingSite| Location {
                file: site.file.clone(),
                line: site.line,
                note: if site.note.is_empty() {
                    format!("rank {}", site.rank)
                } else {
                    text(&site.full_note())
                },
            };
            let entry = Entry {
                level: if is_leak { Level::Warning } else { Level::Error },
                message: text(&format!("{}. Reproduce with: {reproduce}", finding.message)),
                locations: finding.sites.iter().map(location).collect(),
                suppressed: reason.clone(),
            };
            log.add(Rule { id: finding.kind.to_string(), description, help }, entry);
        }
        for note in &self.not_measured {
            let location = Location { file: note.file.clone(), line: note.line, note: String::new() };
            log.notify(text(&format!("not measured: {}", note.line())), Some(location));
        }
        self.warnings.iter().for_each(|warning| log.notify(text(warning), None));
        log.json()
    }
}
