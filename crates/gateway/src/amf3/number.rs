//! Which numbers AMF3 can hold. Apart from small integers, it has only 64-bit doubles.

use super::Amf3Error;

/// No double has more significant digits than this.
const MAX_DIGITS: usize = 767;

/// An error quotes this much of a number.
const QUOTED: usize = 60;

/// Refuses a JSON number unless the nearest double has all the digits that were written. So `0.1`
/// passes, and `0.10000000000000000001` does not.
pub fn check_number(written: &str) -> Result<(), Amf3Error> {
    if written.parse().is_ok_and(|double| has_digits(double, written)) {
        return Ok(());
    }
    let more = if written.len() > QUOTED { "..." } else { "" };
    Err(Amf3Error::Inexact(format!("{written:.QUOTED$}{more}")))
}

fn has_digits(double: f64, written: &str) -> bool {
    if !written.contains(['.', 'e', 'E']) {
        return format!("{double:.0}") == written;
    }
    let digits = significant_digits(written);
    let matches = |printed: String| significant_digits(&printed) == digits;
    let decimals = digits.len().clamp(1, MAX_DIGITS) - 1;
    // Programs print a double either in its shortest form, or rounded to a number of digits.
    double.is_finite()
        && (matches(format!("{double:e}")) || matches(format!("{double:.decimals$e}")))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.chars().take_while(|letter| !matches!(letter, 'e' | 'E'));
    String::from_iter(mantissa.filter(char::is_ascii_digit)).trim_matches('0').into()
}
