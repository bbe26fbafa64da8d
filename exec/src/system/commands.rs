//! Logs the external commands that vali starts, for `vali --verbose`. A command's environment is never
//! logged.

use std::io;
use std::process::{Command, Output, Stdio};

use tracing::debug;

/// The environment variable with the key to a language model's endpoint. No job inherits it.
pub const KEY_VARIABLE: &str = "VALI_API_KEY";

/// The program and its arguments, quoted for a shell. `Command`'s `Debug` form would show the environment
/// too.
pub(crate) fn command_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let quote = |word: &str| shlex::try_quote(word).unwrap_or(word.into()).into_owned();
    words.map(|word| quote(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
}

/// Runs `command` with no input and captures its output. The command and any failure are logged.
pub(crate) fn logged_output(command: &mut Command) -> io::Result<Output> {
    debug!("running {}", command_line(command));
    let output = command.stdin(Stdio::null()).output();
    let program = command.get_program().display();
    match &output {
        Ok(output) if output.status.success() => {}
        Ok(output) => debug!("{program} ended with {}", output.status),
        Err(error) => debug!("cannot run {program}: {error}"),
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_quoted_and_shows_no_environment() {
        let mut command = Command::new("mpiexec");
        command.args(["-n", "2", "two words"]).env(KEY_VARIABLE, "secret");
        assert_eq!(command_line(&command), "mpiexec -n 2 'two words'");
    }
}
