//! Tests that take several of the store's files together: their schemas, merging and cleaning.

use std::fs;
use std::path::Path;

use expect_test::expect_file;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use vali_eval::Ending;
use vali_model::{Move, Moves};
use vali_runtime_shim::format;

use super::inventory::Inventory;
use super::layout::{INPUT, MANIFEST, Store};
use super::manifest::{Manifest, RunSetting};
use super::moved::{self, MovedFile};

/// The schema of what vali writes. Types are inlined, so that their names in Rust are no part of it.
fn schema_of<T: JsonSchema>() -> String {
    let settings =
        SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true);
    // Formats such as `uint32` are no part of the standard, and validators warn of them.
    let settings =
        settings.with_transform(RecursiveTransform(|schema: &mut Schema| _ = schema.remove("format")));
    serde_json::to_string_pretty(&settings.into_generator().into_root_schema_for::<T>()).unwrap() + "\n"
}

/// `UPDATE_EXPECT=1` writes the files again.
#[test]
fn the_published_schemas_are_those_of_the_stored_types() {
    expect_file!["../../../docs/schemas/run.json"].assert_eq(&schema_of::<Manifest>());
    expect_file!["../../../docs/schemas/built.json"].assert_eq(&schema_of::<Inventory>());
    expect_file!["../../../docs/schemas/moved.json"].assert_eq(&schema_of::<MovedFile>());
}

fn store_in(folder: &Path, name: &str) -> Store {
    Store { path: folder.canonicalize().unwrap().join(name) }
}

/// Records a run of `/ci/app/solve` without traces, and returns its id.
fn record(store: &Store, name: &str) -> String {
    let setting = RunSetting { folder: Some("/ci/app".into()), ..RunSetting::default() };
    let mut recording =
        store.begin(Some(name.into()), vec!["/ci/app/solve".into()], Some(2), setting).unwrap();
    recording.keep_input(b"8 3");
    recording.finish(Ending::Exited(0)).unwrap();
    recording.id
}

fn moves(from: &str, to: &str) -> Moves {
    Moves(vec![Move { from: from.into(), to: to.into() }])
}

#[test]
fn a_name_finds_its_latest_run_and_an_id_finds_any() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), "store");
    let ids = [(); 2].map(|()| record(&store, "small"));
    for (id, started) in ids.iter().zip([2, 1]) {
        let run = store.runs().join(id);
        Manifest { started, ..Manifest::read(&run).unwrap().unwrap() }.write(&run).unwrap();
    }
    let (run, origin) = store.find("small").unwrap();
    assert_eq!(run.id, ids[0]);
    assert_eq!(origin.command, ["/ci/app/solve"]);
    assert_eq!(fs::read(origin.input.unwrap()).unwrap(), b"8 3");
    assert_eq!(store.find(&ids[1]).unwrap().0.id, ids[1]);
    assert!(store.find("large").is_err());
}

#[test]
fn keeping_a_runs_input_does_not_write_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let recording =
        store_in(folder.path(), "store").begin(None, Vec::new(), None, RunSetting::default()).unwrap();
    let users_file = folder.path().join("data");
    fs::write(&users_file, "old").unwrap();
    std::os::unix::fs::symlink(&users_file, recording.folder.join(INPUT)).unwrap();
    recording.keep_input(b"8 3");
    assert_eq!(fs::read(users_file).unwrap(), b"old");
    assert_eq!(fs::read(recording.folder.join(INPUT)).unwrap(), b"8 3");
}

#[test]
fn a_manifest_of_another_format_is_refused_by_its_number() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(MANIFEST), r#"{"format": 9}"#).unwrap();
    let error = Manifest::read(folder.path()).unwrap_err();
    assert_eq!(error.root_cause().to_string(), "it has format 9, and this vali reads 1");
}

#[test]
fn a_merged_run_is_added_once_and_its_paths_follow_each_merge() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, third] = ["first", "second", "third"].map(|name| store_in(folder.path(), name));
    let id = record(&first, "small");
    let merged = second.merge(&first, Some(&moves("/ci/app", "/home/app"))).unwrap();
    assert_eq!((merged.added, merged.known), (1, 0));
    let again = second.merge(&first, Some(&Moves::default())).unwrap();
    assert_eq!((again.added, again.known), (0, 1));

    third.merge(&second, Some(&moves("/home/app", "/last"))).unwrap();
    let (_, origin) = third.find(&id).unwrap();
    assert_eq!(origin.command, ["/last/solve"]);
    assert_eq!(origin.setting.folder.unwrap(), "/last");
    let stored_moves = moved::read(&moved::of_run(&third.runs().join(&id))).unwrap();
    assert_eq!(stored_moves.name("/ci/app/a.c"), "/last/a.c");
    assert!(third.merge(&third, None).is_err());
}

#[test]
fn traces_from_another_node_join_the_run_that_the_store_has() {
    let folder = tempfile::tempdir().unwrap();
    let [store, node] = ["store", "node"].map(|name| store_in(folder.path(), name));
    let id = record(&store, "small");
    let trace = Path::new(&id).join("0123456789abcdef").with_extension(format::EXTENSION);
    fs::create_dir_all(node.runs().join(&id)).unwrap();
    fs::write(node.runs().join(&trace), "a merge copies these bytes unread").unwrap();
    let merged = store.merge(&node, Some(&Moves::default())).unwrap();
    assert_eq!((merged.added, merged.joined), (0, 1));
    assert!(store.runs().join(trace).exists());
}

#[test]
fn cleaning_removes_only_the_files_that_vali_wrote() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), "store");
    let run = store.runs().join(record(&store, "small"));
    fs::write(run.join(".0123456789abcdef.partial"), "").unwrap();
    fs::write(run.join("notes.txt"), "mine").unwrap();

    // vali's files are the manifest, the input and the partial file.
    assert_eq!(store.clean(false).unwrap().files, 3);
    assert!(run.join(MANIFEST).exists());
    let cleaned = store.clean(true).unwrap();
    assert_eq!(cleaned.files, 3);
    assert_eq!(cleaned.left, [run.join("notes.txt")]);
    assert_eq!(crate::system::files::entries(&run), cleaned.left);
}
