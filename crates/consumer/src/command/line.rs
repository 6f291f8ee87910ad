//! Builds the command line for a job or a batch. It starts nothing.

use std::ffi::OsString;

use anyhow::ensure;
use fanpipe_format::template::{self, Braces, Template, Values};
use fanpipe_protocol::worker::Slot;
use fanpipe_protocol::{Jobs, Message};
use rustix::process::{Resource, getrlimit};

use super::shell;
use crate::config::CommandConfig;

/// Linux takes no longer argument than this, counting the NUL at its end.
const LONGEST_ARGUMENT: usize = 128 << 10;

/// Room for the program's path, its interpreter and the variables that a command is given.
const HEADROOM: usize = 8 << 10;

/// The endings of the names of programs in whose language `{word}` is a whole script.
const BRACE_LANGUAGES: [&str; 4] = ["awk", "jq", "sed", "yq"];

pub struct CommandLine {
    words: Vec<Template>,
    /// How much of the system's limit on arguments is left beside the environment.
    space: usize,
}

impl CommandLine {
    pub fn new(config: &CommandConfig) -> anyhow::Result<Self> {
        let mut line = Self::parse(&config.words, config.braces)?;
        if config.has_lists && !config.persistent && line.words.iter().all(Template::is_literal) {
            line = Self::parse(&[&config.words[..], &["{}".into()]].concat(), config.braces)?;
        }
        line.words = line.words.into_iter().map(|word| word.with_lists(config.has_lists)).collect();
        let variables = config.variables.iter().map(|(name, value)| name.len() + 1 + value.len());
        line.space = line.space.saturating_sub(variables.map(cost).sum());
        ensure!(
            config.batch.unwrap_or(1) == 1 || !line.words[0].uses_message(),
            "with --batch, the program's name cannot come from a job"
        );
        if config.persistent {
            line.words_for_slot(1)?;
        }
        Ok(line)
    }

    /// `command` is not empty.
    fn parse(command: &[OsString], braces: Braces) -> anyhow::Result<Self> {
        Ok(Self { words: shell::parse_command(command, braces)?, space: argument_space() })
    }

    /// Whether a job's text goes into the arguments. If not, it belongs on stdin.
    pub fn uses_message(&self) -> bool {
        self.words.iter().any(Template::uses_message)
    }

    pub fn uses_whole_message(&self) -> bool {
        self.words.iter().any(Template::uses_whole_message)
    }

    pub fn uses_position(&self) -> bool {
        self.words.iter().any(Template::uses_position)
    }

    /// Whether the first word is known only once it is filled in.
    pub fn program_varies(&self) -> bool {
        !self.words[0].is_literal()
    }

    /// The number or key in each column placeholder, without its path form.
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.words.iter().flat_map(Template::columns).map(|column| column.name.as_str())
    }

    /// A word that holds a job's text is repeated for each job. Any other is filled in once, for
    /// the first job. An error is the reason why the jobs fail.
    pub fn words(&self, jobs: &Jobs, slot: Slot) -> anyhow::Result<Vec<OsString>> {
        if jobs.batch.starts_with_block() {
            self.check_takes_blocks()?;
        }
        let count = if self.uses_message() { usize::MAX } else { 1 };
        let jobs: Vec<_> = Values::of(jobs, slot).take(count).collect();
        let mut command = Vec::new();
        for word in &self.words {
            let jobs = if word.uses_message() { &jobs[..] } else { &jobs[..1] };
            jobs.iter().try_for_each(|job| word.add_arguments(job, &mut command))?;
        }
        Ok(command)
    }

    pub fn check_takes_blocks(&self) -> anyhow::Result<()> {
        ensure!(
            !self.uses_message(),
            "a block (--block) goes to the command's stdin, so {{#}} and {{%}} are its only \
             placeholders; if the braces are the command's own, add --stdin"
        );
        Ok(())
    }

    /// The words for a program that is started before it has a job. Only `{%}` can be filled in.
    pub fn words_for_slot(&self, slot: Slot) -> anyhow::Result<Vec<OsString>> {
        ensure!(
            !self.uses_message() && !self.uses_position(),
            "the program starts before it has a job, so {{%}} is its only placeholder; if the \
             braces are its own, add --stdin"
        );
        let values = Values::new(Message::single(b""), 0, slot);
        self.words.iter().map(|word| word.fill(&values)).collect()
    }

    /// How many of these jobs, from the first, go on one command line. A job that can go on none is
    /// left by itself, so that no other fails with it.
    pub fn fitting(&self, jobs: &Jobs) -> u64 {
        if !self.uses_message() {
            return jobs.len();
        }
        let (mut space, mut arguments) = (self.space, Vec::new());
        // The slot is not known yet, so the longest number stands in for it.
        let fitting = Values::of(jobs, Slot::MAX).enumerate().map_while(|(index, job)| {
            for word in self.words.iter().filter(|word| index == 0 || word.uses_message()) {
                word.add_arguments(&job, &mut arguments).ok()?;
            }
            for length in arguments.drain(..).map(|argument| argument.len()) {
                space = space.checked_sub(cost(length)).filter(|_| length < LONGEST_ARGUMENT)?;
            }
            Some(())
        });
        fitting.count().max(1) as u64
    }
}

/// What a string of this length takes of the limit: itself, a NUL and a pointer.
fn cost(length: usize) -> usize {
    length + 1 + size_of::<usize>()
}

/// Linux gives the arguments and the environment a quarter of the stack's limit, and at least
/// 128 KiB. More than 1 MiB would save no time, and macOS allows no more.
fn argument_space() -> usize {
    let stack = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX);
    let limit = (stack / 4).clamp(128 << 10, 1 << 20) as usize;
    let environment = std::env::vars_os().map(|(name, value)| cost(name.len() + 1 + value.len()));
    limit.saturating_sub(environment.sum::<usize>() + HEADROOM)
}

/// Finds an argument such as `{1}`, `out/{2}.txt` or `{file/.}`, but not `a{2}` or awk's `{print}`.
/// `counts` says which names are of interest.
pub fn meant_as_column(command: &[OsString], counts: impl Fn(&str) -> bool) -> Option<&OsString> {
    let names_are_code = command.iter().any(|word| {
        BRACE_LANGUAGES.iter().any(|name| word.as_encoded_bytes().ends_with(name.as_bytes()))
    });
    command.iter().find(|word| {
        let text = word.to_string_lossy();
        Template::parse(word, Braces::ColumnsInScript).columns().any(|column| {
            let placeholder = format!("{{{}{}}}", column.name, column.ending);
            let starts_value = text.split_once(&placeholder).is_some_and(|(before, _)| {
                before.is_empty() || (before.ends_with(['/', '=']) && !before.contains(' '))
            });
            let is_word = column.name.chars().all(|c| c.is_alphanumeric() || c == '_');
            let is_number = template::position(&column.name).is_some();
            counts(&column.name)
                && is_word
                && (is_number || !names_are_code)
                && (starts_value || !column.ending.is_empty())
        })
    })
}

#[cfg(test)]
mod tests {
    use fanpipe_protocol::{BatchBuilder, JobId};

    use super::*;

    fn split(command: &str) -> Vec<OsString> {
        command.split(' ').map(OsString::from).collect()
    }

    fn line(command: &str) -> CommandLine {
        CommandLine::parse(&split(command), Braces::Columns).unwrap()
    }

    fn jobs(messages: &[&str]) -> Jobs {
        let mut batch = BatchBuilder::default();
        messages.iter().for_each(|message| batch.push([message]));
        Jobs::new(batch.finish(), JobId { run: 0, position: 5 })
    }

    #[test]
    fn only_words_with_a_jobs_text_are_repeated() {
        let words = line("x {#} {#}:{1} {%} {2}").words(&jobs(&["a\tb", "c\td"]), 3).unwrap();
        assert_eq!(words, split("x 5 5:a 6:c 3 b d"));
    }

    #[test]
    fn a_batch_ends_at_the_limit_and_around_a_job_that_cannot_be_an_argument() {
        let long = "x".repeat(LONGEST_ARGUMENT) + "\t";
        for bad in ["no tab", "\0\t", &long] {
            assert_eq!(line("x {1} {2}").fitting(&jobs(&["a\t", "b\t", bad, "c\t"])), 2);
            assert_eq!(line("x {1} {2}").fitting(&jobs(&[bad, "a\t", "b\t"])), 1);
            assert_eq!(line("x {#}").fitting(&jobs(&[bad, "a\t", "b\t"])), 3);
        }
        let small = CommandLine { space: 4 * cost(1), ..line("x {}") };
        assert_eq!(small.fitting(&jobs(&["a"; 9])), 3);
    }

    #[test]
    fn a_slot_without_a_job_fills_in_only_its_number() {
        assert_eq!(line("x gpu{%} {{}}").words_for_slot(2).unwrap(), split("x gpu2 {}"));
        for command in ["x {}", "x {#}", "x {1}"] {
            assert!(line(command).words_for_slot(2).is_err(), "{command}");
        }
    }

    #[test]
    fn the_needed_columns_are_known_before_any_job() {
        assert!(line("x {a/.}-{2} {} {#} {{b}}").column_names().eq(["a", "2"]));
    }

    #[test]
    fn only_what_is_plainly_a_column_is_warned_about() {
        for command in ["x {1}", "x out/{2}.txt", "x --to={name}", "x a{1/.}", "jq . {1}"] {
            assert!(meant_as_column(&split(command), |_| true).is_some(), "{command}");
        }
        for command in ["grep a{2}", "gawk {print}", "jq {id}", "x ${1}", "x {a,b}", "x {} {#}"] {
            assert!(meant_as_column(&split(command), |_| true).is_none(), "{command}");
        }
    }
}
