//! `vali explore` on bugs that other projects have had, and on their fixed forms.

use crate::support::*;

/// Each bug of `tracker_bugs.c`, with the kind of finding that it must get.
const BUGS: [(&str, &str); 11] = [
    ("picongpu-1195", "collective-mismatch"),
    ("hdf5-205", "type-mismatch"),
    ("aluminum-94", "out-of-bounds"),
    ("tmlqcd-138", "invalid-argument"),
    ("circustent-8", "call-order"),
    ("kokkos-remote-spaces-51", "call-order"),
    ("bagel-70", "call-order"),
    ("neko-2786", "resource-leak"),
    ("fds-2010", "invalid-argument"),
    ("mpich-3903", "invalid-argument"),
    ("open-mpi-11270", "invalid-argument"),
];

#[test]
#[ignore = "other tests have these kinds of fault"]
fn bugs_from_trackers_are_found_and_their_fixes_get_no_finding() {
    let project = Project::new(MPICH);
    project.build("bugs", include_str!("../../programs/tracker_bugs.c"), "");
    let kinds_found = |arguments: &str| {
        project.try_sh(&format!("rm -rf .vali; vali explore -n 2 --timeout 20 -- ./bugs {arguments}"));
        Vec::from_iter(project.findings().into_iter().map(|(kind, _)| kind))
    };
    for (bug, kind) in BUGS {
        let (faulty, fixed) = (kinds_found(bug), kinds_found(&format!("{bug} fixed")));
        println!("{bug}: {faulty:?}; fixed: {fixed:?}");
        assert!(faulty.iter().any(|found| found == kind) && fixed.is_empty());
    }
}
