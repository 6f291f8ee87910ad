//! Password files and key files. No error quotes what they hold.
//!
//! A line of a key file is `curve-secret KEY` or `curve-public KEY COMMENT`, with the key in Z85.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use fanpipe_format::read_text;

const SECRET: &str = "curve-secret";
const PUBLIC: &str = "curve-public";

/// The handshake stores a password's length in one byte.
const LONGEST_PASSWORD: usize = 255;
const LONGEST_FILE: u64 = 1 << 20;

pub(super) type Key = [u8; 32];

pub(crate) struct KeyPair {
    pub secret: Key,
    pub public: Key,
}

/// Writes a secret key to `path`, and its public key beside it.
pub fn generate_keys(path: &Path) -> anyhow::Result<()> {
    let pair = zmq::CurveKeyPair::new()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let public =
        format!("{PUBLIC} {} {}\n", zmq::z85_encode(&pair.public_key)?, name.escape_debug());
    let secret = format!("{SECRET} {}\n{public}", zmq::z85_encode(&pair.secret_key)?);
    let mut public_path = path.to_owned();
    public_path.as_mut_os_string().push(".pub");

    let files = [(path, secret), (&public_path, public)];
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists already; choose another name", path.display());
    }
    let mut created = Vec::new();
    let written = files.iter().try_for_each(|(path, text)| {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        file.inspect(|_| created.push(*path))
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    });
    // Half a pair would block the next try, as an existing file is never overwritten.
    written.inspect_err(|_| created.iter().for_each(|path| drop(std::fs::remove_file(path))))?;
    log::info!("keep {} secret, and give {} to its peers", path.display(), public_path.display());
    Ok(())
}

/// Reads a password or a token from a file of one line. `flag` names the file in errors.
pub fn read_secret(flag: &str, path: &Path) -> anyhow::Result<String> {
    read(flag, path, |text| {
        match Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()))[..] {
            [] => bail!("it is empty"),
            [line] if line.len() > LONGEST_PASSWORD => {
                bail!("a secret has at most {LONGEST_PASSWORD} bytes")
            }
            [line] if line.contains(char::is_control) => bail!("it holds a control code"),
            [line] => Ok(line.into()),
            _ => bail!("it has several lines; leave only the secret"),
        }
    })
}

pub(super) fn read_key_pair(path: &Path) -> anyhow::Result<KeyPair> {
    read("--key", path, |text| match parse(text)?[..] {
        [(SECRET, secret), (PUBLIC, public)] => Ok(KeyPair { secret, public }),
        _ => bail!("it is no secret key from `fanpipe keygen`; name the file without .pub"),
    })
}

pub(super) fn read_server_key(path: &Path) -> anyhow::Result<Key> {
    read("--server-key", path, |text| match public_keys(text)?[..] {
        [key] => Ok(key),
        _ => bail!("it holds several keys; servers that share clients must share one key"),
    })
}

pub(super) fn read_authorized(path: &Path) -> anyhow::Result<Vec<Key>> {
    read("--authorized-keys", path, public_keys)
}

fn public_keys(text: &str) -> anyhow::Result<Vec<Key>> {
    let keys = parse(text)?;
    ensure!(!keys.is_empty(), "it holds no key");
    ensure!(keys.iter().all(|&(kind, _)| kind == PUBLIC), "it holds a secret key; use .pub files");
    Ok(keys.into_iter().map(|(_, key)| key).collect())
}

fn parse(text: &str) -> anyhow::Result<Vec<(&'static str, Key)>> {
    let key_of = |line: &str| {
        let mut words = line.split_whitespace();
        let label = words.next()?;
        let kind = [SECRET, PUBLIC].into_iter().find(|kind| label.eq_ignore_ascii_case(kind))?;

        let encoded = words.next().filter(|key| key.len() == 40 && key.is_ascii())?;
        let key = zmq::z85_decode(encoded).ok()?;
        // The decoder lets some wrong characters pass.
        (zmq::z85_encode(&key).ok()? == encoded).then_some((kind, key.try_into().ok()?))
    };
    // Files that were joined with `cat` may each have had a byte-order mark, or no last newline.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            ensure!(
                line.matches(PUBLIC).count() < 2,
                "line {number} holds two keys; give each a line"
            );
            key_of(line).with_context(|| format!("line {number} is no key from `fanpipe keygen`"))
        })
        .collect()
}

fn read<T>(flag: &str, path: &Path, parse: fn(&str) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let parsed = read_text(path, LONGEST_FILE).and_then(|text| parse(&text));
    parsed.with_context(|| format!("cannot use {flag} {}", path.display()))
}
