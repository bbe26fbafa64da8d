//! What a confined job was refused, and how vali tells the user of it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The first thing that a job tried to do and was not allowed to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Violation {
    /// It tried to create, change or delete the file at this path.
    Write(String),
    /// It tried to connect to this address.
    Connection(String),
}

impl Violation {
    /// What the job tried, followed by the option that would allow it.
    pub fn with_remedy(&self) -> String {
        format!("{self}; {}", self.remedy())
    }

    /// The option that would allow it, as a clause.
    fn remedy(&self) -> String {
        match self {
            Violation::Write(path) => {
                let folder = std::path::Path::new(path).parent().unwrap_or(path.as_ref()).to_string_lossy();
                let quoted = shlex::try_quote(&folder).unwrap_or(folder.clone());
                format!("--writable {quoted} lets every job change that folder")
            }
            Violation::Connection(_) => "--unconfined lets jobs use the network, and write anywhere".into(),
        }
    }
}

/// A predicate whose subject is the job, such as "tries to change /data/0.dat, outside its scratch folder".
impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Violation::Write(path) => write!(f, "tries to change {path}, outside its scratch folder"),
            Violation::Connection(address) => write!(f, "tries to connect to {address}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_for_a_write_names_its_folder_as_a_shell_needs_it() {
        assert_eq!(
            Violation::Write("/my data/0.dat".into()).with_remedy(),
            "tries to change /my data/0.dat, outside its scratch folder; --writable '/my data' lets every job change that folder"
        );
    }
}
