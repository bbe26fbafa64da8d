//! The packages hold all that a build needs, and the binaries that `cargo install` ships are enough.

use std::path::Path;

use crate::support::*;

#[test]
#[ignore = "builds every dependency again"]
fn the_packages_install_outside_the_checkout_and_run_the_main_job() {
    let project = Project::new(MPICH);
    project.write("gcd.c", GCD);
    let source = env!("CARGO_MANIFEST_DIR");
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    let script = format!(
        r#"top=$(mktemp -d); trap 'rm -rf "$top"' EXIT
        cargo package -q --workspace --locked --allow-dirty --no-verify --manifest-path '{source}/Cargo.toml' --target-dir "$top/made"
        # Each package stands in for its release in the registry.
        patches=()
        for package in "$top"/made/package/*.crate; do
            tar -C "$top" -xf "$package"; name=$(basename "$package" .crate)
            [ "${{name%-*}}" = vali ] || patches+=(--config "patch.crates-io.${{name%-*}}.path='$top/$name'")
        done
        cargo install -q --offline --debug --config 'profile.dev.package."*".opt-level=0' "${{patches[@]}}" \
            --path "$top/vali-{version}" --root installed --target-dir '{target}'
        rm -rf "$top" '{target}'
        export PATH="$PWD/installed/bin:/usr/bin:/bin" VALI_CACHE="$PWD/cache"
        vali-cc gcd.c -o gcd
        echo 8 3 2 | vali run -n 3 --timeout 60 -- ./gcd
        vali report --format html --output report.html; vali analyze --no-tidy gcd.c >&2"#,
        target = target.display(),
        version = env!("CARGO_PKG_VERSION"),
    );
    assert_eq!(project.sh(&script).stdout, "1\n");
    assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (4, 48));
    assert!(project.read("report.html").contains("@collect"));
}

#[test]
#[ignore = "builds every dependency again"]
fn binaries_installed_from_git_work_with_the_checkout_deleted() {
    let project = Project::new(MPICH);
    project.write("gcd.c", GCD);
    let source = env!("CARGO_MANIFEST_DIR");
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    let script = format!(
        r#"top=$(mktemp -d); trap 'rm -rf "$top"' EXIT
        mkdir "$top/checkout"
        tar -C '{source}' --exclude=./target --exclude=./.git -c . | tar -C "$top/checkout" -x
        (cd "$top/checkout" && git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm test)
        # Cargo's own copy of the checkout goes too, so it gets a home that shares only the downloads.
        home=${{CARGO_HOME:-$HOME/.cargo}}; mkdir "$top/home"
        for shared in registry config.toml; do [ ! -e "$home/$shared" ] || ln -s "$home/$shared" "$top/home/"; done
        CARGO_HOME=$top/home cargo install -q --locked --debug --config 'profile.dev.package."*".opt-level=0' \
            --git "file://$top/checkout" --root installed --target-dir '{target}'
        rm -rf "$top" '{target}'
        export PATH="$PWD/installed/bin:/usr/bin:/bin" VALI_CACHE="$PWD/cache"
        vali-cc gcd.c -o gcd
        echo 8 3 2 | vali run -n 3 --timeout 60 -- ./gcd"#,
        target = target.display()
    );
    assert_eq!(project.sh(&script).stdout, "1\n");
    assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (4, 48));
}
