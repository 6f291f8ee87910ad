//! JSON that is kept as text, because parsing it would round its numbers.

use serde_json::Value;
use serde_json::value::RawValue;

/// One valid JSON value, on one line.
pub struct JsonText(String);

impl JsonText {
    /// Keeps `bytes` as they are, except for line breaks and the spaces around them.
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        let text = serde_json::from_slice::<&RawValue>(bytes)?.get();
        // JSON allows no line break inside a string, so this cannot change one.
        Ok(Self(text.split(['\n', '\r']).map(str::trim_ascii).collect()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Its numbers, as they are written.
    pub fn numbers(&self) -> impl Iterator<Item = &str> {
        let (mut is_in_string, mut is_escaped) = (false, false);
        let is_separator = move |letter: char| {
            is_in_string ^= letter == '"' && !is_escaped;
            is_escaped = letter == '\\' && !is_escaped;
            is_in_string || !(letter.is_ascii_alphanumeric() || "+-.".contains(letter))
        };
        let is_number = |word: &&str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        self.0.split(is_separator).filter(is_number)
    }
}

impl From<Value> for JsonText {
    fn from(value: Value) -> Self {
        Self(value.to_string())
    }
}
