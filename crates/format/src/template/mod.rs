//! One word of a command, or a path, with placeholders as in GNU parallel.

mod columns;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::ensure;
use bstr::ByteSlice;
use fanpipe_protocol::worker::Slot;
use fanpipe_protocol::{Jobs, Message};
use serde::{Deserialize, Serialize};

pub use self::columns::{Columns, position};

/// Which braces in a word are placeholders.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Braces {
    /// None are.
    Literal,
    /// `{}` and its path forms, `{#}` and `{%}`.
    Message,
    /// Those, and the columns `{1}` to this number. `${1}` is a shell's or Perl's, and stays.
    Numbered(usize),
    /// Those and all columns. Doubled braces are literal.
    Columns,
    /// The same in a shell's script, where `${name}` is the shell's.
    ColumnsInScript,
}

type Part = fn(&[u8]) -> &[u8];

/// The endings of a placeholder that take a part of a path. Each comes before its own endings.
const PATH_FORMS: [(&str, Part); 5] = [
    ("/.", |path| without_extension(file_name(path))),
    ("//", folder),
    ("/", file_name),
    (".", without_extension),
    ("", |path| path),
];

enum Piece {
    Text(Vec<u8>),
    Position,
    Slot,
    Message(Part),
    Column(Column),
}

/// A placeholder such as `{file/.}`.
pub struct Column {
    pub name: String,
    /// The path form after the name. It may be empty.
    pub ending: &'static str,
    part: Part,
}

/// What placeholders stand for in one job.
pub struct Values<'a> {
    message: Message<'a>,
    has_fields: bool,
    columns: OnceCell<Columns<'a>>,
    position: u64,
    slot: Slot,
}

impl<'a> Values<'a> {
    pub fn new(message: Message<'a>, position: u64, slot: Slot) -> Self {
        Self {
            message: message.label(),
            has_fields: false,
            columns: OnceCell::new(),
            position,
            slot,
        }
    }

    /// The values of each of the jobs.
    pub fn of(jobs: &'a Jobs, slot: Slot) -> impl Iterator<Item = Self> {
        jobs.batch.iter().zip(0..).map(move |(message, index)| Self {
            has_fields: jobs.has_fields,
            ..Self::new(message, jobs.id.after(index).position, slot)
        })
    }

    /// The values of the first job, outside any slot. There must be one.
    pub fn first(jobs: &'a Jobs) -> Self {
        Self::of(jobs, 0).next().expect("there is a job")
    }

    fn column(&self, Column { name, ending, part }: &Column) -> anyhow::Result<Cow<'a, [u8]>> {
        let columns = self.columns.get_or_init(|| Columns::of(self.message, self.has_fields));
        // A key may itself end like a path form, as "No." does.
        if let Some(value) = columns.get(&format!("{name}{ending}"))? {
            return Ok(value);
        }
        let value = columns.get(name)?.ok_or_else(|| columns.lacks(name))?;
        Ok(part(&value).to_vec().into())
    }
}

pub struct Template {
    pieces: Vec<Piece>,
    has_lists: bool,
}

impl Template {
    pub fn parse(word: &OsStr, braces: Braces) -> Self {
        let (word, mut pieces, mut at) = (word.as_bytes(), Vec::new(), 0);
        while at < word.len() {
            let (piece, length) = first_piece(&word[at..], word[..at].ends_with(b"$"), braces);
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(text)), Piece::Text(more)) => text.extend(more),
                (_, piece) => pieces.push(piece),
            }
            at += length;
        }
        Self { pieces, has_lists: false }
    }

    /// With `has_lists`, a job's frames are words from the lists of `:::`. `{}` and its path forms
    /// then stand for each of them, with spaces between.
    pub fn with_lists(self, has_lists: bool) -> Self {
        Self { has_lists, ..self }
    }

    pub fn is_literal(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece, Piece::Text(_)))
    }

    /// Whether any of a job's text goes into the word. `{#}` and `{%}` are only digits.
    pub fn uses_message(&self) -> bool {
        self.uses_whole_message() || self.columns().next().is_some()
    }

    pub fn uses_whole_message(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Message(_)))
    }

    pub fn uses_position(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Position))
    }

    pub fn uses_slot(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Slot))
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Column(column) => Some(column),
            _ => None,
        })
    }

    /// Adds the filled word to a command. A `{}` by itself gives an argument for each list.
    pub fn add_arguments(
        &self,
        job: &Values<'_>,
        command: &mut Vec<OsString>,
    ) -> anyhow::Result<()> {
        match self.pieces[..] {
            [Piece::Message(part)] if self.has_lists => command
                .extend(job.message.frames().map(|word| OsStr::from_bytes(part(word)).into())),
            _ => command.push(self.fill(job)?),
        }
        Ok(())
    }

    /// Fills in the placeholders. Braces in the job stay as they are.
    pub fn fill(&self, job: &Values<'_>) -> anyhow::Result<OsString> {
        let mut word = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => word.extend_from_slice(text),
                Piece::Position => word.extend(job.position.to_string().bytes()),
                Piece::Slot => word.extend(job.slot.to_string().bytes()),
                Piece::Message(part) if self.has_lists => {
                    word.extend(bstr::join(" ", job.message.frames().map(part)))
                }
                Piece::Message(part) => {
                    let text = job.message.joined();
                    ensure!(
                        !text.contains(&0),
                        "it holds a NUL byte, which no argument can; without {{}} it would go to stdin"
                    );
                    word.extend_from_slice(part(&text));
                }
                Piece::Column(column) => {
                    let text = job.column(column)?;
                    ensure!(
                        !text.contains(&0),
                        "its column {{{}}} holds a NUL byte, which no argument can",
                        column.name
                    );
                    word.extend_from_slice(&text);
                }
            }
        }
        Ok(OsString::from_vec(word))
    }
}

/// The piece at the start of `rest`, and how many bytes it takes up.
fn first_piece(rest: &[u8], follows_dollar: bool, braces: Braces) -> (Piece, usize) {
    let has_columns = matches!(braces, Braces::Columns | Braces::ColumnsInScript);
    let first_byte = || Piece::Text(rest[..1].into());
    if has_columns && (rest.starts_with(b"{{") || rest.starts_with(b"}}")) {
        return (first_byte(), 2);
    }
    let Some(inside) = inside_braces(rest).filter(|_| braces != Braces::Literal) else {
        return (first_byte(), 1);
    };
    let length = inside.len() + 2;
    let (name, ending, part) = PATH_FORMS
        .iter()
        .find_map(|&(ending, part)| Some((inside.strip_suffix(ending)?, ending, part)))
        .expect("the last ending is empty");
    let is_the_shells = follows_dollar
        && (inside == "#" || matches!(braces, Braces::ColumnsInScript | Braces::Numbered(_)));
    let is_column = match braces {
        Braces::Numbered(count) => position(name).is_some_and(|position| position <= count),
        _ => has_columns,
    };
    let piece = match inside {
        _ if name.is_empty() => Piece::Message(part),
        _ if is_the_shells => Piece::Text(rest[..length].into()),
        "#" => Piece::Position,
        "%" => Piece::Slot,
        _ if is_column => Piece::Column(Column { name: name.into(), ending, part }),
        _ => Piece::Text(rest[..length].into()),
    };
    (piece, length)
}

/// The text in the pair of braces that `rest` starts with, unless it holds another brace.
fn inside_braces(rest: &[u8]) -> Option<&str> {
    let rest = rest.strip_prefix(b"{")?;
    let end = rest.find_byteset("{}").filter(|&end| rest[end] == b'}')?;
    rest[..end].to_str().ok()
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

fn without_extension(path: &[u8]) -> &[u8] {
    match file_name(path).rsplit_once_str(".") {
        Some((_, extension)) => &path[..path.len() - extension.len() - 1],
        None => path,
    }
}

fn folder(path: &[u8]) -> &[u8] {
    match std::path::Path::new(OsStr::from_bytes(path))
        .parent()
        .map(|folder| folder.as_os_str().as_bytes())
    {
        None if path.starts_with(b"/") => b"/",
        None | Some(b"") => b".",
        Some(folder) => folder,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The filled word, or the reason why the job fails.
    fn fill(word: &str, braces: Braces, message: &str) -> String {
        let job = Values::new(Message::single(message.as_bytes()), 7, 2);
        match Template::parse(word.as_ref(), braces).fill(&job) {
            Ok(word) => word.into_string().unwrap(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn braces_mean_what_the_flags_say() {
        for (braces, word, expected) in [
            (Braces::Literal, "{} {#} {%} {1}", "{} {#} {%} {1}"),
            (Braces::Message, "{#} {%} ${#} a{2} {print} {{}}", "7 2 ${#} a{2} {print} {x/a.b\t}"),
            (Braces::Numbered(2), "{1/}|{2}|{3} ${1} {print} {{a}}", "a.b||{3} ${1} {print} {{a}}"),
            (Braces::Columns, "{1/.}|{1//}|{2}|${1}|${#}|{#}", "a|x||$x/a.b|${#}|7"),
            (Braces::Columns, "{{}} {{1}} {{{1/}}} {a {1/}} {", "{} {1} {a.b} {a a.b} {"),
            (Braces::ColumnsInScript, "${1} ${a:-${b}} ${{c}} {%}", "${1} ${a:-${b}} ${c} 2"),
        ] {
            assert_eq!(fill(word, braces, "x/a.b\t"), expected);
        }
    }

    #[test]
    fn a_column_is_found_by_position_or_by_key() {
        for (word, message, expected) in [
            ("{2}|{B}|{ a }", r#"{"a":1.50,"b":[1e3, null]}"#, "[1e3, null]|[1e3, null]|1.50"),
            ("{id}{ID}", r#"{"id":"a","ID":"b"}"#, "ab"),
            ("{été}", r#"{" ÉTÉ ":"\u00e9"}"#, "é"),
            ("{Id}", r#"{"id":1,"ID":2}"#, r#"{Id} matches several of its columns: "id", "ID""#),
            ("{a}", r#"{"a":1,"a":2}"#, r#"{a} matches several of its columns: "a", "a""#),
            ("{1}{2}", r#"{"a":1,"a":2}"#, "12"),
            ("{2020}{1}{ 1}", r#"{"2020":"a","1":"b"}"#, "aab"),
            ("{No.}|{f.}", r#"{"No.":"1.5","f":"a.b"}"#, "1.5|a"),
            ("{a}", "\u{feff}{\"a\":\t1}\r", "1"),
            ("{a}", r#"{"a":"\ud800"}"#, "its column {a} is not valid text"),
            ("{c/}", r#"{"a":1,"b":2}"#, r#"it has no column {c}; it has "a", "b""#),
            ("{3}", "a\tb", "it has no column {3}; it has {1} to {2}"),
            ("{1}", "[1,2]", "[1,2]"),
        ] {
            assert_eq!(fill(word, Braces::Columns, message), expected);
        }
        assert!(fill("{a}", Braces::Columns, r#"{"a":007}"#).contains("not valid JSON"));
    }

    #[test]
    fn placeholders_cut_a_path_as_gnu_parallel_does() {
        for (message, expected) in [
            ("a/b.c/d.tar.gz", "a/b.c/d.tar|d.tar.gz|a/b.c|d.tar"),
            ("a.b/c", "a.b/c|c|a.b|c"),
            ("name.txt", "name|name.txt|.|name"),
            ("/top", "/top|top|/|top"),
            ("a/b/", "a/b/||a|"),
            ("/", "/||/|"),
            ("{}.x", "{}|{}.x|.|{}"),
        ] {
            assert_eq!(fill("{.}|{/}|{//}|{/.}", Braces::Message, message), expected);
        }
    }
}
