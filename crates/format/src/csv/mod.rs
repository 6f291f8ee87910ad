//! `--format csv`: tables as spreadsheets save them, with a job in each row.

mod columns;
mod decoder;
mod encoder;
mod rows;
mod separator;

pub use columns::Columns;
pub use decoder::{CsvDecoder, LONGEST_TITLE};
pub use encoder::write_job;

#[cfg(test)]
mod tests {
    use std::io::Read;

    use fanpipe_protocol::BatchBuilder;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Encoder, Format, Piece};

    /// Decodes `text` as it arrives `step` bytes at a time, up to the first error.
    fn decode(text: &[u8], step: usize) -> anyhow::Result<Vec<Vec<Vec<u8>>>> {
        let empty: Box<dyn Read + Send> = Box::new(std::io::empty());
        let input = text.chunks(step).fold(empty, |input, chunk| Box::new(input.chain(chunk)));
        let mut rows = Vec::new();
        for piece in CsvDecoder::new(input, false, 999)? {
            if let Piece::Messages(batch) = piece? {
                rows.extend(batch.iter().map(|job| job.frames().map(Vec::from).collect()));
            }
        }
        Ok(rows)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn written_rows_are_read_back(
            mut rows in (1..4usize).prop_flat_map(|width| vec(vec("(sep=|[aé\u{feff},;\t\"\r\n ]){0,4}", width), 0..5)),
            step in 1..40usize,
        ) {
            rows.retain(|row| !row.concat().trim().is_empty());
            let (mut jobs, mut text) = (BatchBuilder::default(), Vec::new());
            rows.iter().for_each(|row| jobs.push(row));
            Encoder::new(Format::Csv { has_header: false }, false).write_batch(&mut text, &jobs.finish()).unwrap();
            let rows: Vec<Vec<Vec<u8>>> =
                rows.into_iter().map(|row| row.into_iter().map(Vec::from).collect()).collect();
            prop_assert_eq!(decode(&text, step).unwrap(), rows);
        }

        #[test]
        fn any_text_is_read_the_same_however_it_arrives(text in "[ab ,;\"\r\n]{0,16}") {
            let decode = |step| decode(text.as_bytes(), step).map_err(|error| format!("{error:#}"));
            prop_assert_eq!(decode(1), decode(99));
        }
    }
}
