//! The check on what people type: their names and their messages.

/// Letters and symbols that are drawn as nothing: the Hangul fillers, the empty Braille pattern,
/// the placeholder for an object, two blank hieroglyphs and the null notehead.
const BLANKS: &str = "\u{115f}\u{1160}\u{3164}\u{ffa0}\u{2800}\u{fffc}\u{13441}\u{13442}\u{1d159}";

/// The text without the blanks around it, if it then has up to `most` characters, something to see
/// and no control code.
pub fn one_line(text: &str, most: usize) -> Option<&str> {
    Some(text.trim_matches(is_blank)).filter(|text| {
        text.chars().count() <= most
            && text.contains(is_visible)
            && !text.contains(char::is_control)
    })
}

fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || BLANKS.contains(letter)
}

/// `escape_debug` spells out all that has no shape of its own, such as a joiner or an accent.
fn is_visible(letter: char) -> bool {
    !is_blank(letter) && (letter.is_ascii_graphic() || letter.escape_debug().len() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mix_of_invisible_characters_is_a_name() {
        let spaces = " \u{a0}\u{1680}\u{2003}\u{2028}\u{202f}\u{3000}";
        let formats = "\u{ad}\u{61c}\u{180e}\u{200b}\u{200d}\u{202e}\u{2060}\u{feff}\u{e0020}";
        let marks = "\u{301}\u{34f}\u{17b4}\u{180b}\u{fe0f}\u{16fe4}\u{e0100}";
        let invisible = [spaces, formats, marks, BLANKS].concat();
        for letter in invisible.chars() {
            assert_eq!(one_line(&format!("\u{200b}{letter}\u{200b}"), 20), None, "{letter:?}");
        }
    }

    #[test]
    fn names_in_any_script_stay_whole() {
        for name in ["'", "Zoe\u{308}", "민준", "सीता", "⠁⠙⠁", "❤\u{fe0f}", "👩\u{200d}💻"]
        {
            assert_eq!(one_line(&format!("\u{3164} {name}\u{2800}"), 20), Some(name));
        }
    }
}
