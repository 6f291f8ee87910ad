//! Whatever archives a host sends for `--fetch`, nothing outside the fetched path changes.

#![no_main]

#[allow(dead_code, reason = "these are private modules of the crate, which uses all of them")]
#[path = "../src/files"]
mod files {
    pub mod archive;
    pub mod cleaner;
    pub mod delivery;
    pub mod lease;
    pub mod paths;
}

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use files::archive::{Kind, Unpacked};
use files::cleaner::{Cleaner, Removal, clean_up_at_end_of_stdin, remove};
use files::delivery::Delivery;
use serde_json::json;

/// The names of entries and the targets of links. Even those that lead out of the fetched path stay
/// in the scratch folder, so that a fault which is found harms nothing.
const NAMES: [&str; 13] = [
    "",
    "a",
    "b",
    "a/b",
    "a/",
    ".",
    "..",
    "a\0",
    "file",
    "../other",
    "../../other",
    "../other/file",
    "../../other/file",
];

static CLEANER: LazyLock<Cleaner> = LazyLock::new(|| Cleaner::start().unwrap());

libfuzzer_sys::fuzz_target!(
    init: {
        // The cleaner is a second process of the same program.
        if std::env::args().any(|argument| argument == "--clean") {
            clean_up_at_end_of_stdin();
            std::process::exit(0);
        }
    },
    |archives: Vec<(bool, Vec<[u8; 3]>)>| {
        let scratch = tempfile::tempdir().unwrap();
        let work = scratch.path().join("1/2/3/work");
        let others = [work.join("other"), work.with_file_name("other")];
        for other in &others {
            fs::create_dir_all(other).unwrap();
            fs::write(other.join("file"), "untouched").unwrap();
        }
        let fetched = work.join("out");
        let before = describe(scratch.path(), &fetched);

        let mut delivery = Delivery::default();
        for (is_new_job, records) in archives {
            if is_new_job {
                delivery = Delivery::default();
            }
            let bytes = Vec::from_iter(records.into_iter().flat_map(|it| record(it, &others[0])));
            if let Ok(unpacked) = Unpacked::read(&mut &bytes[..], &fetched, &CLEANER) {
                let _ = delivery.replace_with(vec![unpacked]);
            }
            assert_eq!(describe(scratch.path(), &fetched), before);
        }
        remove(&fetched, Removal::Whole).unwrap();
    }
);

fn record([kind, name, number]: [u8; 3], absolute: &Path) -> Vec<u8> {
    let name_for = |choice: u8| match NAMES.get(usize::from(choice % 16)) {
        Some(name) => OsString::from(name),
        None => absolute.into(),
    };
    let entry = |kind| format!("{}\n", json!({"Entry": [name_for(name), kind]})).into_bytes();
    let mode = u32::from(number) * 0o41;
    match kind % 8 {
        0 | 1 => entry(Kind::Folder { mode }),
        2 => [entry(Kind::File { mode, size: 1 }), vec![number]].concat(),
        3 => entry(Kind::File { mode, size: number as i8 as u64 }),
        4 => entry(Kind::Link(name_for(number))),
        5 => vec![name, number],
        _ => b"\"End\"\n".into(),
    }
}

/// The name, permissions and contents of everything at or below `path`, apart from `skipped`.
fn describe(path: &Path, skipped: &Path) -> Vec<String> {
    let found = path.symlink_metadata().unwrap();
    let mut lines = vec![format!("{path:?} {:o} {:?}", found.mode(), fs::read(path).ok())];
    if found.is_dir() {
        let inner = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        lines.extend(inner.filter(|it| it != skipped).flat_map(|it| describe(&it, skipped)));
    }
    lines.sort();
    lines
}
