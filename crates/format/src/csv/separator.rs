//! Finds out which character separates the fields.
//!
//! A `sep=` line decides, and otherwise the first row does. There a tab wins over the others.
//! Between commas and semicolons, the one that the second row has equally often wins.

use anyhow::bail;

/// The separators that are recognised without a `sep=` line.
pub const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];

/// The separator that a row such as `sep=;` names. A spreadsheet may have padded it.
fn declared(row: &[u8]) -> Option<u8> {
    let (word, rest) = row.split_at_checked(4)?;
    let (&separator, padding) = rest.split_first()?;
    let is_valid = word.eq_ignore_ascii_case(b"sep=")
        && (separator == b'\t' || (separator.is_ascii_punctuation() && separator != b'"'))
        && padding.iter().all(|byte| SEPARATORS.contains(byte));
    is_valid.then_some(separator)
}

pub enum Finding {
    /// The row is a `sep=` line of this many bytes.
    Declared {
        separator: u8,
        length: usize,
    },
    Used(u8),
    /// The row has a single field.
    Unused,
}

/// Counts the separators outside quotes in one row, and in the next if one is not enough. It can
/// pause at any byte, so the finding does not depend on how the input arrives.
#[derive(Default)]
pub struct Detector {
    scanned: usize,
    is_quoted: bool,
    /// Whether a quote at this place would be ordinary text, as in `5" disk`.
    is_in_bare_field: bool,
    has_text: bool,
    counts: [usize; 3],
    /// The counts of a first row that holds both commas and semicolons.
    undecided: Option<[usize; 3]>,
}

impl Detector {
    /// `text` starts at the row, and grows from call to call. Returns `None` if it needs more.
    pub fn scan(&mut self, text: &[u8], is_all: bool) -> anyhow::Result<Option<Finding>> {
        while let Some(&byte) = text.get(self.scanned) {
            if byte == b'"' && !self.is_in_bare_field {
                self.is_quoted = !self.is_quoted;
            } else if self.is_quoted {
                self.has_text = true;
            } else if let Some(index) = SEPARATORS.iter().position(|&other| other == byte) {
                self.counts[index] += 1;
                self.is_in_bare_field = false;
            } else if byte == b' ' {
                // Spaces may come before a field's opening quote.
            } else if !matches!(byte, b'\r' | b'\n') {
                (self.is_in_bare_field, self.has_text) = (true, true);
            } else if let Some(finding) = self.end_row(&text[..self.scanned], false)? {
                return Ok(Some(finding));
            }
            self.scanned += 1;
        }
        if is_all { self.end_row(text, true) } else { Ok(None) }
    }

    fn end_row(&mut self, text: &[u8], is_last: bool) -> anyhow::Result<Option<Finding>> {
        if let Some(separator) = declared(text) {
            return Ok(Some(Finding::Declared { separator, length: text.len() }));
        }
        self.is_in_bare_field = false;
        let (counts, has_text) =
            (std::mem::take(&mut self.counts), std::mem::take(&mut self.has_text));
        let separator = match (self.undecided, counts) {
            (None, [0, 0, 0]) => return Ok(Some(Finding::Unused)),
            // Text often holds commas and semicolons, and hardly ever tabs.
            (None, [_, _, (1..)]) => b'\t',
            (None, [_, 0, _]) => b',',
            (None, [0, _, _]) => b';',
            (None, _) if !is_last => {
                self.undecided = Some(counts);
                return Ok(None);
            }
            (Some(_), _) if !has_text && !is_last => return Ok(None),
            (Some(first), _) if first[0] == counts[0] && first[1] != counts[1] => b',',
            (Some(first), _) if first[0] != counts[0] && first[1] == counts[1] => b';',
            _ => bail!(
                "either commas or semicolons could separate the fields; put the line `sep=,` or \
                 `sep=;` above it, and remove any title"
            ),
        };
        Ok(Some(Finding::Used(separator)))
    }
}
