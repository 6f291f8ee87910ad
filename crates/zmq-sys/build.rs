//! Compiles libzmq with libsodium, and turns the constants of its header into Rust.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use zeromq_src::{Build, LibLocation};

/// The first lets the compiler inline libzmq's small functions, which it calls for every message.
/// Without the second, libzmq's timers follow the wall clock. The third makes libzmq, and nothing
/// else in the process, call `src/accept.rs`.
const FLAGS: &str = "-fno-semantic-interposition -DHAVE_CLOCK_GETTIME -Daccept=fanpipe_accept";

/// These keep libzmq's descriptors from leaking into commands. An eventfd also takes one descriptor
/// for each socket, where a socket pair takes two. The last two lead to `src/epoll.rs`.
const LINUX_FLAGS: &str = "-DZMQ_IOTHREAD_POLLER_USE_EPOLL_CLOEXEC -DZMQ_HAVE_SOCK_CLOEXEC \
                           -DZMQ_HAVE_EVENTFD -DZMQ_HAVE_EVENTFD_CLOEXEC \
                           -Depoll_ctl=fanpipe_epoll_ctl -Depoll_wait=fanpipe_epoll_wait";

const NO_SODIUM: &str = "fanpipe links libsodium statically, and the one that SODIUM_LIB_DIR or \
                         SODIUM_USE_PKG_CONFIG selects lacks libsodium.a or include/sodium.h; \
                         unset that variable to build the bundled libsodium";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let for_system = if env::var("CARGO_CFG_TARGET_OS")? == "linux" { LINUX_FLAGS } else { "" };
    let flags = format!("{} {FLAGS} {for_system}", env::var("CXXFLAGS").unwrap_or_default());
    // SAFETY: no other thread runs yet. zeromq-src offers no other way to pass flags.
    unsafe { env::set_var("CXXFLAGS", flags) };

    let Some(sodium) = sodium() else {
        println!("cargo::error={NO_SODIUM}");
        return Ok(());
    };
    Build::new().enable_draft(true).with_libsodium(Some(sodium)).build();

    let out = env::var("OUT_DIR")?;
    let header = fs::read_to_string(Path::new(&out).join("source/include/zmq.h"))?;
    Ok(fs::write(Path::new(&out).join("constants.rs"), constants(&header)?)?)
}

/// Where the libsodium that libsodium-sys-stable has built or found is. Under `SODIUM_LIB_DIR` that
/// crate names no folder, and the headers are taken from the same prefix as the library.
fn sodium() -> Option<LibLocation> {
    let folder = |name| env::var_os(name).map(PathBuf::from);
    let lib = folder("DEP_SODIUM_LIB").or_else(|| folder("SODIUM_LIB_DIR"))?;
    let in_prefix = lib.ancestors().map(|prefix| prefix.join("include"));
    let mut includes = folder("DEP_SODIUM_INCLUDE").into_iter().chain(in_prefix);
    let include = includes.find(|include| include.join("sodium.h").exists())?;
    lib.join("libsodium.a").exists().then(|| LibLocation::new(&lib, include))
}

/// One Rust constant for each line such as `#define ZMQ_PUSH 8`.
fn constants(header: &str) -> Result<String, std::fmt::Error> {
    let mut rust = String::new();
    for line in header.lines() {
        if let ["#define", name, value] = line.split_whitespace().collect::<Vec<_>>()[..]
            && name.starts_with("ZMQ_")
            && value.starts_with(|first: char| first.is_ascii_digit())
        {
            writeln!(rust, "pub const {name}: u32 = {value};")?;
        }
    }
    Ok(rust)
}
