//! Checks the layers that `src/lib.rs` describes, by reading this crate's source files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path below the crate's root, such as `["net", "port"]`.
type Module = Vec<String>;

/// The modules in the table of `lib.rs`, from the lowest layer to the highest.
fn layers() -> Vec<&'static str> {
    let rows = include_str!("../src/lib.rs").lines().filter_map(|row| row.strip_prefix("//! | `"));
    rows.filter_map(|row| row.split('`').next()).collect()
}

/// The code of every module but the root, without comments and unit tests.
fn sources() -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    let mut pending = vec![(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Module::new())];
    while let Some((folder, parent)) = pending.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let module = [parent.clone(), Vec::from_iter((name != "mod").then_some(name))].concat();
            if path.is_dir() {
                pending.push((path, module));
            } else if module != ["lib"] {
                let text = fs::read_to_string(path).unwrap();
                let code = text.lines().take_while(|&line| line != "#[cfg(test)]");
                let code = code.filter(|line| !line.trim_start().starts_with("//"));
                sources.insert(module, Vec::from_iter(code).join("\n"));
            }
        }
    }
    sources
}

/// The modules that `module` declares, or names in a path that starts with `crate` or `super`. The
/// empty module stands for `lib.rs`.
fn imports(module: &Module, sources: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let children = sources.keys().filter(|other| other[..other.len() - 1] == module[..]);
    let mut imports: BTreeSet<_> = children.cloned().collect();
    for (keyword, start) in [("crate::", &[][..]), ("super::", &module[..module.len() - 1])] {
        for rest in sources[module].split(keyword).skip(1) {
            let end = rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
            let (prefix, rest) = rest.split_at(end.unwrap_or(rest.len()));
            let group = rest.strip_prefix('{').and_then(|rest| rest.split('}').next());
            for item in group.unwrap_or_default().trim().trim_end_matches(',').split(',') {
                let mut path = start.to_vec();
                path.extend(format!("{prefix}{}", item.trim()).split("::").map(String::from));
                while !sources.contains_key(&path) && path.pop().is_some() {}
                imports.insert(path);
            }
        }
    }
    imports
}

#[test]
fn no_module_imports_from_a_higher_layer() {
    let (layers, sources) = (layers(), sources());
    let height = |module: &Module| {
        let height = layers.iter().position(|layer| *layer == module[0]);
        height.unwrap_or_else(|| panic!("{module:?} is missing from the table in lib.rs"))
    };
    for module in sources.keys() {
        for import in imports(module, &sources) {
            assert!(!import.is_empty(), "{module:?} imports through lib.rs");
            assert!(height(&import) <= height(module), "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn no_two_files_import_each_other() {
    let sources = sources();
    for module in sources.keys() {
        for import in imports(module, &sources).iter().filter(|import| !import.is_empty()) {
            let is_mutual = imports(import, &sources).contains(module);
            assert!(!is_mutual, "{module:?} and {import:?} import each other");
        }
    }
}

#[test]
fn only_the_top_layer_uses_clap() {
    let users = sources().into_iter().filter(|(_, code)| code.contains("clap"));
    let users = BTreeSet::from_iter(users.map(|(module, _)| module[0].clone()));
    assert_eq!(Vec::from_iter(users), [layers().pop().unwrap()]);
}
