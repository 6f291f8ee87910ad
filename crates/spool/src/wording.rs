//! Puts numbers into messages.

/// A number and a noun that agrees with it, such as "1 job" or "2 jobs".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
