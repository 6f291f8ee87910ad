//! The command lines. The release's help says what it accepted, so no list here can fall behind.

use std::collections::BTreeMap;

use crate::support::*;
use crate::versions::*;

const TOOLS: [&str; 5] = ["producer", "device", "consumer", "gateway", "fanpipe"];

/// The defaults that have changed on purpose since the release, as its help and today's give them.
const CHANGED_DEFAULTS: [[&str; 2]; 2] =
    [["plain", "auto"], ["1000; reliable: no limit", "no limit; plain and pubsub: 1000"]];

/// What `--help` says about one flag or positional argument.
#[derive(Debug, Default)]
struct Argument {
    /// Such as `-m` and `--mode`.
    spellings: Vec<String>,
    /// Such as `<MODE>`, `[<N>]` or `[FILE]...`, and empty for a switch.
    value: String,
    description: String,
}

impl Argument {
    fn parse(entry: &str) -> Self {
        let (head, description) = entry.trim().split_once("  ").unwrap_or((entry.trim(), ""));
        let mut argument = Self::default();
        for word in head.split(' ') {
            match word.starts_with('-') {
                true => argument.spellings.push(word.trim_end_matches([',', '.']).into()),
                false => argument.value = word.into(),
            }
        }
        argument.description = description.split_whitespace().collect::<Vec<_>>().join(" ");
        argument
    }

    /// The text of a note such as `[default: 1]`.
    fn note(&self, label: &str) -> Option<&str> {
        self.description.split_once(&format!("[{label}: "))?.1.split(']').next()
    }

    fn choices(&self) -> Vec<&str> {
        // Choices that have descriptions are listed as `- name: description`.
        match self.description.split_once("Possible values:") {
            Some((_, list)) => {
                list.split(" - ").filter_map(|it| Some(it.split_once(':')?.0)).collect()
            }
            None => self.note("possible values").map_or(Vec::new(), |it| it.split(", ").collect()),
        }
    }

    fn needs_a_value(&self) -> bool {
        self.value.starts_with('<')
    }
}

/// The help of one command or subcommand.
#[derive(Default)]
struct Help {
    /// By long name or, if they are positional, by position.
    arguments: BTreeMap<String, Argument>,
    subcommands: Vec<String>,
}

impl Help {
    fn of(version: &Version, command: &str) -> Self {
        let scene = Scene::new();
        let text = scene.run(version.tool(format!("{command} --help"))).exits(0).output;

        let mut help = Self::default();
        for (heading, entries) in sections(&text) {
            for (position, entry) in entries.iter().enumerate() {
                let argument = Argument::parse(entry);
                if heading == "Commands:" {
                    help.subcommands.push(argument.value);
                } else if heading == "Arguments:" {
                    help.arguments.insert(format!("argument {position}"), argument);
                } else if let Some(name) = argument.spellings.last() {
                    help.arguments.insert(name.clone(), argument);
                }
            }
        }
        assert!(help.arguments.contains_key("--help"), "cannot read this help:\n{text}");
        help
    }
}

/// Each heading with its entries. An entry starts within the first eight columns, and the rest of it
/// is indented further.
fn sections(help: &str) -> Vec<(&str, Vec<String>)> {
    let mut sections: Vec<(&str, Vec<String>)> = Vec::new();
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        match sections.last_mut() {
            Some((_, entries)) if line.starts_with(' ') => match entries.last_mut() {
                Some(entry) if line.starts_with("        ") => entry.push_str(line),
                _ => entries.push(line.into()),
            },
            _ => sections.push((line, Vec::new())),
        }
    }
    sections.retain(|(heading, _)| *heading != "Examples:");
    sections
}

/// Calls `test` with each argument of each command and subcommand in the release.
fn for_every_argument(test: impl Fn(&str, &Argument, &Argument)) {
    let mut commands = Vec::from(TOOLS.map(String::from));
    let mut count = 0;
    while let Some(command) = commands.pop() {
        let (old, new) = (Help::of(&RELEASE, &command), Help::of(&TODAY, &command));
        commands.extend(old.subcommands.iter().map(|name| format!("{command} {name}")));
        for (name, argument) in &old.arguments {
            let today = new.arguments.get(name);
            test(&command, argument, today.unwrap_or_else(|| panic!("{command} lost {name}")));
            count += 1;
        }
    }
    assert!(count > 120, "only {count} arguments were read from the help");
}

#[test]
fn every_argument_keeps_its_default_its_variable_and_its_choices() {
    for_every_argument(|command, old, new| {
        let context = format!("{command}: {old:#?} became {new:#?}");
        for label in ["default", "default N", "env"] {
            let is_kept = old.note(label).is_none() || old.note(label) == new.note(label);
            let change = [old, new].map(|argument| argument.note(label).unwrap_or_default());
            assert!(is_kept || CHANGED_DEFAULTS.contains(&change), "{context}");
        }
        assert!(old.choices().iter().all(|choice| new.choices().contains(choice)), "{context}");
        assert!(old.needs_a_value() || !new.needs_a_value(), "{context}");
        assert!(!old.value.ends_with("...") || new.value.ends_with("..."), "{context}");
    });
}

/// A value of the kind that a flag's help calls for.
fn sample(placeholder: &str) -> &'static str {
    match placeholder.trim_matches(['[', '<', '>', ']']) {
        "DUR" => "1500ms",
        "SIZE" => "2MiB",
        "MODE" => "reliable",
        "ORIGIN" => "https://app.example",
        _ => "7",
    }
}

#[test]
fn every_spelling_of_every_flag_is_accepted_with_each_of_its_choices() {
    let scene = Scene::new();
    for_every_argument(|command, old, _| {
        let values = match (old.choices(), &*old.value) {
            (_, "") => vec![""],
            (choices, placeholder) if choices.is_empty() => vec![sample(placeholder)],
            (choices, _) => choices,
        };
        for spelling in &old.spellings {
            for value in &values {
                // A tool parses what stands before the -h, and then exits without starting.
                scene.run(format!("{command} {spelling} {value} -h")).exits(0);
            }
        }
    });
}

/// The test above would prove nothing if `-h` hid mistakes.
#[test]
fn a_wrong_flag_or_value_before_the_help_flag_is_refused() {
    for flags in ["--absent", "--mode absent", "--linger soon"] {
        Scene::new().run(format!("producer {flags} -h")).exits(2);
    }
}
