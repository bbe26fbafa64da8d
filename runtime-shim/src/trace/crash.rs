//! Where and why a process crashed, as plain data. The store keeps it in a file beside the trace.

use serde::{Deserialize, Serialize};

/// The stack of the thread that got a fatal signal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Crash {
    /// The innermost frame comes first. A function that was inlined has a frame of its own, if the program
    /// has debug information.
    pub frames: Vec<Frame>,
    /// The type of the C++ exception that was uncaught or being handled when the process aborted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
    /// The text of that exception. Without one, it is what libc printed for a failed assertion or heap check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// A call that was in progress.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// In C++, with its namespaces and classes but without its parameters. It is empty if it is not known.
    pub function: String,
    /// Whether the program or library that holds it has measured code.
    pub is_in_measured_module: bool,
    /// Only a frame in a measured module that has debug information has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}
