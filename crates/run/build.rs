//! Makes a digest of the source that a worker is built from, by which a run recognises a fanpipe on
//! another host as its own kind. It also lists the files of the Python package, which a worker holds.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const CRATES: [&str; 8] = ["consumer", "core", "format", "net", "os", "protocol", "report", "run"];
const PYTHON: &str = "../../python/fanpipe";

fn main() -> io::Result<()> {
    let mut digest = crc32fast::Hasher::new();
    for name in CRATES {
        let folder = format!("../{name}/src");
        println!("cargo::rerun-if-changed={folder}");
        for path in files_in(folder.as_ref(), "rs")? {
            digest.update(&fs::read(path)?);
        }
    }

    // Python writes its caches into that folder, so only the files are watched. A new file comes with
    // a change to the one that imports it.
    let mut python = Vec::new();
    for path in files_in(PYTHON.as_ref(), "py")? {
        println!("cargo::rerun-if-changed={}", path.display());
        python.push((path.file_name().unwrap_or_default().to_owned(), fs::read_to_string(path)?));
    }
    let python = format!("&{python:?}");
    digest.update(python.as_bytes());
    fs::write(
        Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("python.rs"),
        python,
    )?;

    println!("cargo::rustc-env=SOURCE_DIGEST={:08x}", digest.finalize());
    Ok(())
}

/// All the files with this extension, at any depth, in a fixed order.
fn files_in(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path, extension)?);
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
