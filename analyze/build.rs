//! Lists the files in `patterns/`, so that adding a pattern takes nothing but its file.

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=patterns");
    let mut entries = Vec::new();
    for entry in std::fs::read_dir("patterns")? {
        if let Some(id) = entry?.file_name().to_string_lossy().strip_suffix(".toml") {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/patterns/{id}.toml\")");
            entries.push(format!("({id:?}, include_str!({path})),\n"));
        }
    }
    entries.sort();
    let out = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    std::fs::write(out.join("patterns.rs"), format!("&[\n{}]\n", entries.concat()))
}
