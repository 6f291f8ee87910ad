//! The jobs of `:::`, which are every combination of one word from each list.

use anyhow::ensure;
use fanpipe_format::Format;
use fanpipe_protocol::Message;

/// The words of one list.
pub type List = Vec<Vec<u8>>;

/// How many combinations there are, or `u64::MAX` if there are more.
pub fn total(lists: &[List]) -> u64 {
    lists.iter().fold(1, |total, list| total.saturating_mul(list.len() as u64))
}

/// Makes each combination as it is needed, with the last list changing fastest.
pub fn combinations(lists: &[List]) -> impl Iterator<Item = Vec<&Vec<u8>>> {
    (0..total(lists)).map(|mut number| {
        let mut words = Vec::with_capacity(lists.len());
        for list in lists.iter().rev() {
            words.push(&list[(number % list.len() as u64) as usize]);
            number /= list.len() as u64;
        }
        words.reverse();
        words
    })
}

/// Fails if `--failed` would write a job that is read back as another.
pub fn check_writable(lists: &[List], format: Format) -> anyhow::Result<()> {
    let joins_by_tabs = lists.len() > 1 && format != Format::Frames;
    for word in lists.iter().flatten() {
        let message = Message::single(word);
        ensure!(
            format.can_hold(message) && !(joins_by_tabs && word.contains(&b'\t')),
            "the word {message} could not be read back from the file of --failed; add --format frames"
        );
    }
    Ok(())
}
