//! Holds the workspace to the layout that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use petgraph::graphmap::DiGraphMap;
use syn::visit::Visit;

/// The crates' folders. A crate may depend only on those that come before it.
const CRATES: [&str; 13] = [
    "model",
    "front",
    "runtime-shim",
    "instrument",
    "elem",
    "eval",
    "exec",
    "analyze",
    "mutate",
    "llm",
    "agents",
    "report",
    ".",
];

/// The path of a module or an item from its crate's root, such as `["unit", "plan", "Plan"]`.
type ItemPath = Vec<String>;

/// What one source file refers to. Its unit tests are left out.
#[derive(Default)]
struct Module {
    /// The paths that it imports or spells out, as they are written.
    references: Vec<ItemPath>,
    /// Each name that it imports or exports again, with the path that the name stands for.
    aliases: BTreeMap<String, ItemPath>,
    /// The modules whose items it imports all at once, with `*`.
    globs: Vec<ItemPath>,
    /// The names of the items that it defines.
    items: BTreeSet<String>,
}

impl Module {
    fn add_import(&mut self, mut path: ItemPath, tree: &syn::UseTree, is_export: bool) {
        let (name, alias) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_import(path, &step.tree, is_export);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_import(path.clone(), item, is_export));
            }
            syn::UseTree::Glob(_) => {
                if !is_export {
                    self.references.push(path.clone());
                }
                return self.globs.push(path);
            }
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        self.aliases.insert(alias.or(path.last().cloned()).unwrap(), path.clone());
        // Exporting an item again is no dependency on it. Using the item is, and `visit_path` sees that.
        if !is_export {
            self.references.push(path);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &syn::Item) {
        let name = match item {
            syn::Item::Use(import) => {
                return self.add_import(Vec::new(), &import.tree, import.vis != syn::Visibility::Inherited);
            }
            syn::Item::Mod(_) => return,
            syn::Item::Const(item) => Some(&item.ident),
            syn::Item::Enum(item) => Some(&item.ident),
            syn::Item::Fn(item) => Some(&item.sig.ident),
            syn::Item::Struct(item) => Some(&item.ident),
            syn::Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.items.extend(name.map(ToString::to_string));
        syn::visit::visit_item(self, item);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: ItemPath = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        // A lone name in lower case is a variable far more often than it is a module.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.references.push(segments);
        }
        syn::visit::visit_path(self, path);
    }
}

/// The modules of one crate.
struct Modules(BTreeMap<ItemPath, Module>);

impl Modules {
    fn read(root: &Path) -> Modules {
        let mut modules = BTreeMap::new();
        let entries =
            walkdir::WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != "bin");
        for file in entries.map(|entry| entry.unwrap().into_path()) {
            if file.extension().is_none_or(|extension| extension != "rs") {
                continue;
            }
            let relative = file.strip_prefix(root).unwrap().with_extension("");
            let mut path: ItemPath = relative.iter().map(|part| part.to_string_lossy().into()).collect();
            path.pop_if(|name| ["mod", "lib", "main"].contains(&name.as_str()));
            if path.last().is_some_and(|name| name == "tests") {
                continue;
            }
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(path, module);
        }
        Modules(modules)
    }

    /// The module that defines what `path` means in the module `from`. It is `None` for another crate's item.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<ItemPath> {
        let module = self.0.get(from)?;
        let Some((first, rest)) = path.split_first() else { return Some(from.to_vec()) };
        let child = [from, std::slice::from_ref(first)].concat();
        let alias = module.aliases.get(first).filter(|target| target[0] != *first);
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(from.split_last()?.1, rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ if alias.is_some() => self.resolve(from, &[alias?, rest].concat()),
            _ if module.items.contains(first) => Some(from.to_vec()),
            _ => {
                let children = module.globs.iter().map(|glob| [from, glob].concat());
                children
                    .into_iter()
                    .find(|child| self.0.get(child).is_some_and(|child| child.items.contains(first)))
            }
        }
    }

    /// The groups of files, or of neighbouring folders, that import each other.
    fn cycles(&self) -> BTreeSet<Vec<String>> {
        let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
        for (from, module) in &self.0 {
            for to in module.references.iter().filter_map(|path| self.resolve(from, path)) {
                files.insert([from.join("::"), to.join("::")]);
                let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
                if shared < from.len().min(to.len()) {
                    folders.insert([from[..=shared].join("::"), to[..=shared].join("::")]);
                }
            }
        }
        let mut cycles = BTreeSet::new();
        for imports in [&files, &folders] {
            let graph = DiGraphMap::<&str, ()>::from_edges(imports.iter().map(|[from, to]| (&**from, &**to)));
            for group in petgraph::algo::tarjan_scc(&graph).into_iter().filter(|group| group.len() > 1) {
                let inside = imports
                    .iter()
                    .filter(|[from, to]| from != to && group.contains(&&**from) && group.contains(&&**to));
                cycles.insert(inside.map(|[from, to]| format!("{from} -> {to}")).collect());
            }
        }
        cycles
    }
}

#[test]
fn a_crate_depends_only_on_the_crates_above_it() {
    for (position, folder) in CRATES.iter().enumerate() {
        let manifest: toml::Table =
            fs::read_to_string(Path::new(folder).join("Cargo.toml")).unwrap().parse().unwrap();
        let dependencies = manifest.get("dependencies").and_then(toml::Value::as_table).into_iter().flatten();
        for dependency in dependencies.filter_map(|(name, _)| name.strip_prefix("vali-")) {
            assert!(CRATES[..position].contains(&dependency), "{folder} depends on {dependency}");
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let sources = CRATES.map(|folder| format!("{folder}/src"));
    let mut found = String::new();
    for root in sources.iter().map(String::as_str).chain(["runtime-shim/core", "src/bin/vali"]) {
        for cycle in Modules::read(Path::new(root)).cycles() {
            found += &format!("{root}: {}\n", cycle.join(", "));
        }
    }
    assert!(found.is_empty(), "these imports form cycles:\n{found}");
}

#[test]
fn a_cycle_is_found_through_an_export_and_between_folders() {
    let cycles_of = |files: &[(&str, &str)]| {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        Vec::from_iter(Modules::read(root.path()).cycles())
    };
    let root = ("lib.rs", "mod a; mod b; pub use a::A; pub use b::B;");
    let a_uses_b = ("a.rs", "use crate::B; pub struct A(B);");
    assert!(cycles_of(&[root, a_uses_b, ("b.rs", "pub struct B;")]).is_empty());
    assert_eq!(
        cycles_of(&[root, a_uses_b, ("b.rs", "pub struct B(Box<crate::A>);")]),
        [["a -> b", "b -> a"]]
    );
    let folder = [("b/mod.rs", "mod c; pub struct B;"), ("b/c.rs", "use crate::a::A;")];
    assert_eq!(cycles_of(&[root, a_uses_b, folder[0], folder[1]]), [["a -> b", "b -> a"]]);
}
