//! Keeps `-h` to one screen. `--help` shows everything.

use clap::Arg;

/// For `Command::mut_args`: leaves only the positional arguments and these flags in `-h`.
pub fn everyday(long_names: &[&str]) -> impl Fn(Arg) -> Arg {
    move |arg| {
        let is_listed = arg.get_long().is_some_and(|name| long_names.contains(&name));
        let is_shown = is_listed || arg.is_positional();
        arg.hide_short_help(!is_shown)
    }
}
