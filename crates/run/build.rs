//! Makes a digest of the source that a worker is built from, by which a run recognises a fanpipe on
//! another host as its own kind.

use std::path::Path;
use std::{fs, io};

const CRATES: [&str; 8] = ["consumer", "core", "format", "net", "os", "protocol", "report", "run"];

fn main() -> io::Result<()> {
    let mut digest = crc32fast::Hasher::new();
    for name in CRATES {
        let folder = format!("../{name}/src");
        println!("cargo::rerun-if-changed={folder}");
        add(folder.as_ref(), &mut digest)?;
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={:08x}", digest.finalize());
    Ok(())
}

fn add(path: &Path, digest: &mut crc32fast::Hasher) -> io::Result<()> {
    if path.is_dir() {
        let mut paths =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        paths.iter().try_for_each(|path| add(path, digest))?;
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        digest.update(&fs::read(path)?);
    }
    Ok(())
}
