//! What vali writes to standard error: its messages and, with `--verbose`, the debug log of its crates.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use vali_eval::text::printable;

/// The labels that a terminal shows in colour, each with its ANSI code.
const LABEL_COLOURS: [(&str, u8); 2] = [("error", 31), ("warning", 33)];

/// Writes a line to standard error. On a terminal, the label of a line such as `vali: error: ...` has a
/// colour.
pub fn say(line: impl Display) {
    let mut line = line.to_string();
    if has_colour(&std::io::stderr()) {
        line = with_coloured_label(line);
    }
    // If standard error is closed, there is no place left to report that.
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn with_coloured_label(line: String) -> String {
    let label = line.split(": ").nth(1);
    match LABEL_COLOURS.into_iter().find(|(word, _)| label == Some(word)) {
        Some((word, colour)) => line.replacen(word, &format!("\x1b[1;{colour}m{word}\x1b[0m"), 1),
        None => line,
    }
}

/// Whether `stream` is a terminal that may show colours. Variables such as `NO_COLOR` override the answer.
pub fn has_colour(stream: &impl anstream::stream::RawStream) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// From now on, each `tracing::debug!` of vali's crates is a line on standard error.
pub fn enable_debug_log() {
    // This fails only if the log is already enabled.
    let _ = tracing::subscriber::set_global_default(debug_log(say));
}

/// Passes each event of vali's crates to `write` as one line. The events of other crates are left out,
/// because those of an HTTP client can hold a request's key.
fn debug_log(write: impl Fn(String) + Send + Sync + 'static) -> impl Subscriber {
    // A target is a module's path, and it matches by its start: `vali` also selects `vali_exec::job`.
    let vali_only = Targets::new().with_target("vali", LevelFilter::DEBUG);
    tracing_subscriber::registry().with(DebugLines(write)).with(vali_only)
}

struct DebugLines<Writer>(Writer);

impl<S: Subscriber, Writer: Fn(String) + 'static> Layer<S> for DebugLines<Writer> {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = String::from("vali: debug:");
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            // Writing to a string can't fail.
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        self.0(printable(&line));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn only_a_label_in_second_place_gets_a_colour() {
        assert_eq!(
            with_coloured_label("vali: error: an error".into()),
            "vali: \x1b[1;31merror\x1b[0m: an error"
        );
        assert_eq!(with_coloured_label("a.c:3: crash: error".into()), "a.c:3: crash: error");
    }

    #[test]
    fn the_debug_log_has_one_line_for_each_event_of_valis_crates_and_none_for_others() {
        let (sender, lines) = mpsc::channel();
        tracing::subscriber::with_default(debug_log(move |line| sender.send(line).unwrap()), || {
            tracing::debug!(target: "vali_exec::job", ranks = 2, "running {}", "mpiexec");
            tracing::debug!(target: "hyper_util::client", "authorization: secret");
            tracing::trace!(target: "vali_exec::job", "too fine");
            tracing::debug!("a name with \x1b[2J and\na second line");
        });
        let lines: Vec<String> = lines.try_iter().collect();
        assert_eq!(lines.len(), 2, "{lines:?}");
        assert_eq!(lines[0], "vali: debug: running mpiexec ranks=2");
        assert!(!lines[1].contains(char::is_control), "{:?}", lines[1]);
    }
}
