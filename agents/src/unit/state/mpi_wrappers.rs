//! Writes the recorder's wrappers of MPI's functions and of clocks. `agents/recorder/mpi.h` has the macros and the
//! functions that they use. In a wrapper, `a0` is the first argument.

use vali_model::mpi::{self, Kind, MpiFunction, ParamType, Role};

/// The clocks whose readings a test replays; see `agents/recorder/clocks.h`.
const REPLAYED_CLOCKS: [&str; 2] = ["MPI_Wtime", "omp_get_wtime"];
/// The other functions that measure time, each with the type of its result.
const CLOCKS: [(&str, &str); 7] = [
    ("MPI_Wtick", "double"),
    ("gettimeofday", "Word"),
    ("clock_gettime", "Word"),
    ("clock", "Word"),
    ("getrusage", "Word"),
    ("_ZNSt6chrono3_V212steady_clock3nowEv", "Word"),
    ("_ZNSt6chrono3_V212system_clock3nowEv", "Word"),
];
/// Of a function that vali's table lacks, so many arguments are taken to be pointers.
const UNKNOWN_ARGUMENTS: usize = 6;

/// The statements that note the memory, the communicator and the datatypes that a call uses.
fn memory_notes(function: &MpiFunction) -> String {
    let note = |(position, parameter): (usize, &mpi::Parameter)| match function.buffer_at(position) {
        // A collective's buffer is read if it is in place, and a buffer for each rank matters only on some ranks.
        Some(mpi::Buffer {
            role,
            count,
            datatype: Some(datatype),
            has_count_array: false,
            per_rank: false,
            ..
        }) => {
            let access = if role == Role::ReceiveBuffer { "FILL" } else { "READ" };
            format!("note_buffer(a{position}, a{count}, a{datatype}, {access}); ")
        }
        _ if parameter.ty == ParamType::Comm => format!("note_communicator(a{position}); "),
        _ if parameter.ty == ParamType::Datatype => format!("note_datatype(a{position}); "),
        _ if function.name == "MPI_Type_free" => {
            "note_datatype((Word)*(MPI_Datatype *)a0); note_passed(a0); ".into()
        }
        _ if parameter.ty.is_pointer() => format!("note_passed(a{position}); "),
        _ => String::new(),
    };
    function.parameters.iter().enumerate().map(note).collect()
}

/// The statements that note a message which a peer could play, or else that the call communicates in another way.
fn message_notes(function: &MpiFunction) -> String {
    let source =
        function.position(Role::Source).map(|source| format!("note_source(a{source}); ")).unwrap_or_default();
    match function.kind {
        // The arguments of all plain sends start alike.
        Kind::Transfer if !function.receives() && function.since <= 3 => {
            "note_message(1, a0, (int)a1, a2, (int)a3, (int)a4, a5);".into()
        }
        _ if function.name == "MPI_Recv" => source + "return noted_receive(a0, a1, a2, a3, a4, a5, a6);",
        _ if function.name == "MPI_Probe" => source,
        Kind::Rank
        | Kind::Size
        | Kind::Local
        | Kind::Unwrapped
        | Kind::WaitAll
        | Kind::WaitSome
        | Kind::Request => String::new(),
        _ => "note_other_communication();".into(),
    }
}

/// The wrapper of the function `name`, if it needs one.
pub fn wrapper(name: &str, has_mpi: bool) -> Option<String> {
    let is_mpi = has_mpi && name.starts_with("MPI_") && name.contains(|c: char| c.is_ascii_lowercase());
    if REPLAYED_CLOCKS.contains(&name) {
        return Some(format!("WRAP_REPLAYED_CLOCK({name}, {})\n", if is_mpi { "STARTED_MPI" } else { "0" }));
    }
    if let Some((_, result)) = CLOCKS.iter().find(|(clock, _)| *clock == name) {
        return Some(format!(
            "WRAP({result}, {name}, A_CLOCK{}, )\n",
            if is_mpi { " | STARTED_MPI" } else { "" }
        ));
    }
    let (needs_ranks, notes) = match mpi::function(name).filter(|_| is_mpi) {
        Some(function) => {
            let has_communicator = function.position_of_type(ParamType::Comm).is_some();
            let is_local = matches!(function.kind, Kind::Local | Kind::Unwrapped) && !has_communicator;
            (!is_local, memory_notes(function) + &message_notes(function))
        }
        None if is_mpi => {
            let notes: String =
                (0..UNKNOWN_ARGUMENTS).map(|position| format!("note_passed(a{position}); ")).collect();
            (true, notes + "note_other_communication();")
        }
        None => return None,
    };
    Some(format!(
        "WRAP(Word, {name}, STARTED_MPI{}, {notes})\n",
        if needs_ranks { " | OTHER_RANKS" } else { "" }
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_noted_with_its_length_where_every_rank_gives_one() {
        let text = |name| wrapper(name, true).unwrap();
        assert!(
            text("MPI_Irecv")
                .contains("note_buffer(a0, a1, a2, FILL); note_datatype(a2); note_communicator(a5);")
        );
        assert!(
            text("MPI_Gatherv").contains(
                "note_buffer(a0, a1, a2, READ); note_datatype(a2); note_passed(a3); note_passed(a4);"
            )
        );
        assert_eq!(text("MPI_Wtick"), "WRAP(double, MPI_Wtick, A_CLOCK | STARTED_MPI, )\n");
        assert_eq!([wrapper("MPI_UNWEIGHTED", true), wrapper("printf", true)], [None, None]);
    }
}
