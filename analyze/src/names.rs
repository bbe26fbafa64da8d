//! Guesses from the names of variables and functions what they hold, such as `my_rank` or `GetThreadNum`.
//! Each file is analyzed alone, so a name is all there is to go by when another file sets the value.

/// A name in lower case, without underscores and without the prefixes `m_`, `g_` and `get`.
fn plain(name: &str) -> String {
    let name = name.strip_prefix("m_").or(name.strip_prefix("g_")).unwrap_or(name);
    let plain = name.replace('_', "").to_ascii_lowercase();
    plain.strip_prefix("get").unwrap_or(&plain).into()
}

/// Whether `name` is one of `nouns` after any number of `prefixes`.
fn is_made_of(mut name: &str, prefixes: &[&str], nouns: &[&str]) -> bool {
    while !nouns.contains(&name) {
        let Some(rest) = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)) else { return false };
        name = rest;
    }
    true
}

/// Whether a name suggests the rank of the process itself, as opposed to a peer's or the root's.
pub fn is_own_rank(name: &str) -> bool {
    let prefixes = [
        "my", "mpi", "world", "comm", "local", "global", "this", "self", "own", "process", "proc", "current",
    ];
    let nouns = ["rank", "rankid", "rankno", "irank"];
    let others = ["me", "myid", "mype", "myproc", "myprocid", "mytask", "procid", "mpiid", "thisproc"];
    is_made_of(&plain(name), &prefixes, &nouns) || others.contains(&&*plain(name))
}

/// Whether a name suggests a flag that is true on one rank only, such as `is_master`.
pub fn is_one_rank_flag(name: &str) -> bool {
    let name = plain(name);
    let role = ["is", "iam", "ami", "am"].iter().find_map(|verb| name.strip_prefix(verb));
    role.is_some_and(|role| ["master", "rootrank", "root", "rank0", "rankzero", "ioproc"].contains(&role))
}

/// Whether a function is named like a wrapper of `MPI_Comm_rank`, such as `hypre_MPI_Comm_rank`. Libraries
/// have these in order to build without MPI too.
pub fn wraps_rank_query(name: &str) -> bool {
    name.contains("MPI_") && name.ends_with("_rank")
}

pub fn is_rank_count(name: &str) -> bool {
    let nouns =
        ["nprocs", "numprocs", "nproc", "nranks", "numranks", "npes", "commsize", "worldsize", "mpisize"];
    nouns.contains(&&*plain(name))
}

/// Whether a name suggests a peer that runs the same code as this rank, such as `left` or `partner`.
pub fn is_symmetric_peer(name: &str) -> bool {
    let words = ["partner", "peer", "neighbo", "other", "left", "right", "prev", "next", "buddy"];
    words.iter().any(|word| plain(name).contains(word))
}

/// Whether a name suggests a peer that runs other code than this rank, such as `master` or `worker`.
pub fn is_asymmetric_peer(name: &str) -> bool {
    let words = ["root", "master", "server", "manager", "worker", "client", "slave", "leader", "coordinator"];
    words.iter().any(|word| plain(name).contains(word))
}

pub fn is_thread_number(name: &str) -> bool {
    is_made_of(&plain(name), &["my", "omp"], &["tid", "threadid", "threadnum", "ithread"])
}

/// Whether a function is `omp_get_thread_num`, or is named like a wrapper of it.
pub fn gives_thread_number(name: &str) -> bool {
    ["threadnum", "threadid", "threadindex"].iter().any(|end| plain(name).ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_s_own_rank_counts() {
        for name in ["rank", "myRank", "my_world_rank", "m_rank", "rank_", "getMyRank", "myid"] {
            assert!(is_own_rank(name), "{name}");
        }
        for name in ["root_rank", "nranks", "num_ranks", "owner_rank", "tensor_rank", "frank", "id"] {
            assert!(!is_own_rank(name), "{name}");
        }
    }
}
