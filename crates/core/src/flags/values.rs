//! Parsers for the values of flags.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;
use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use fanpipe_net::Mode;
use fanpipe_protocol::LEAST_TIMEOUT;

use crate::config::WhenFull;

/// The longest duration. It is far beyond any real use, and adding it to the clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Parses a duration such as `350ms` or `2m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("the limit is 100 years".into()),
        Err(_) => Err("write a number and a unit, such as 350ms, 5s or 2m".into()),
    }
}

pub fn peer_timeout(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        timeout if timeout < LEAST_TIMEOUT => Err(format!("the least is {LEAST_TIMEOUT:?}")),
        timeout => Ok(timeout),
    }
}

/// Parses a whole number above zero.
pub fn positive(text: &str) -> Result<u64, String> {
    text.parse().ok().filter(|&number| number > 0).ok_or("write a whole number, 1 or more".into())
}

/// A parser for a size such as `64KiB`, from one byte up to `limit`.
pub fn size_up_to(limit: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| match text.parse() {
        Ok(ByteSize(0)) | Err(_) => {
            Err("write a size above zero, such as 500, 64KiB or 1GiB".into())
        }
        Ok(ByteSize(size)) if size > limit => Err(format!("the limit is {}", ByteSize(limit))),
        Ok(ByteSize(size)) => Ok(size),
    }
}

pub fn byte(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        [byte] => Some(*byte),
        br"\n" => Some(b'\n'),
        br"\r" => Some(b'\r'),
        br"\t" => Some(b'\t'),
        br"\0" => Some(0),
        br"\\" => Some(b'\\'),
        [b'\\', b'x', _, _] => u8::from_str_radix(&text[2..], 16).ok(),
        _ => None,
    }
    .ok_or(r"write one ASCII character, or \n, \r, \t, \0 or \xHH".into())
}

/// A parser for the path of a file to write. It refuses `-`.
pub fn output_file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.as_os_str() == "-" {
        true => Err("name a file, or /dev/stdout"),
        false => Ok(path),
    })
}

/// Writes a default duration as a user would type it. clap needs text that is never freed.
pub fn duration_text(duration: Duration) -> &'static str {
    humantime::format_duration(duration).to_string().leak()
}

/// The same for a default size, which must be a whole number of mebibytes.
pub fn size_text(bytes: u64) -> &'static str {
    format!("{}MiB", bytes >> 20).leak()
}

/// A parser for the name of a mode.
pub fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name)).map(|name| {
        let named = Mode::ALL.into_iter().find(|mode| name.eq_ignore_ascii_case(mode.name()));
        named.expect("clap has checked the name")
    })
}

impl ValueEnum for WhenFull {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Block, Self::Drop]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::Block => "block",
            Self::Drop => "drop",
        }))
    }
}
