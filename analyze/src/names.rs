//! What the names of variables and functions suggest, where the code that sets them is out of sight.

/// In lower case, without separators or a getter's prefix.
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

pub fn is_own_rank(name: &str) -> bool {
    let prefixes = [
        "my", "mpi", "world", "comm", "local", "global", "this", "self", "own", "process", "proc", "current",
    ];
    let nouns = ["rank", "rankid", "rankno", "irank"];
    let others = ["me", "myid", "mype", "myproc", "myprocid", "mytask", "procid", "mpiid", "thisproc"];
    is_made_of(&plain(name), &prefixes, &nouns) || others.contains(&&*plain(name))
}

/// A flag or test that holds on one rank only.
pub fn is_role(name: &str) -> bool {
    let name = plain(name);
    let role = ["is", "iam", "ami", "am"].iter().find_map(|verb| name.strip_prefix(verb));
    role.is_some_and(|role| ["master", "rootrank", "root", "rank0", "rankzero", "ioproc"].contains(&role))
}

pub fn is_rank_count(name: &str) -> bool {
    let nouns =
        ["nprocs", "numprocs", "nproc", "nranks", "numranks", "npes", "commsize", "worldsize", "mpisize"];
    nouns.contains(&&*plain(name))
}

/// A rank that treats this one as this one treats it.
pub fn is_partner(name: &str) -> bool {
    let words = ["partner", "peer", "neighbo", "other", "left", "right", "prev", "next", "buddy"];
    words.iter().any(|word| plain(name).contains(word))
}

/// A rank that runs other code than this one.
pub fn is_counterpart(name: &str) -> bool {
    let words = ["root", "master", "server", "manager", "worker", "client", "slave", "leader", "coordinator"];
    words.iter().any(|word| plain(name).contains(word))
}

pub fn is_thread_number(name: &str) -> bool {
    is_made_of(&plain(name), &["my", "omp"], &["tid", "threadid", "threadnum", "ithread"])
}

/// A function that wraps `omp_get_thread_num`.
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
