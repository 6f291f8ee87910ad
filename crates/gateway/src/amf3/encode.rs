//! JSON to AMF3. It writes no references, which are optional.

use serde_json::{Map, Number, Value};

use super::*;

/// The header of an object whose class follows.
const NEW_CLASS: usize = 0b011;
const DYNAMIC: usize = 0b1000;

const EMPTY_STRING: u8 = 1;

/// Encodes a JSON value as AMF3. It fails for a value that [`decode`] would reject.
pub fn encode(value: &Value) -> Result<Vec<u8>, Amf3Error> {
    let mut writer = Writer(Vec::new());
    writer.value(value, 0)?;
    // Subscribers must be able to read what is published.
    decode(&writer.0)?;
    Ok(writer.0)
}

struct Writer(Vec<u8>);

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Amf3Error> {
        match value {
            _ if depth > MAX_DEPTH => return Err(Amf3Error::TooDeep),
            Value::Null => self.0.push(NULL),
            Value::Bool(truth) => self.0.push(if *truth { TRUE } else { FALSE }),
            Value::Number(number) => self.number(number)?,
            Value::String(text) => self.marked(STRING).bytes(text.as_bytes())?,
            Value::Array(dense) => self.array(&Map::new(), dense, depth + 1)?,
            Value::Object(members) => self.tagged_or_object(members, depth + 1)?,
        }
        Ok(())
    }

    fn tagged_or_object(
        &mut self,
        members: &Map<String, Value>,
        depth: usize,
    ) -> Result<(), Amf3Error> {
        let only = members.iter().next().filter(|_| members.len() == 1);
        match only.map(|(tag, value)| (tag.as_str(), value)) {
            Some(("$undefined", Value::Bool(true))) => self.0.push(UNDEFINED),
            Some(("$bytes", Value::String(digits))) => {
                let bytes =
                    hex::decode(digits).map_err(|_| Amf3Error::Unfit("$bytes that are not hex"))?;
                self.marked(BYTE_ARRAY).bytes(&bytes)?;
            }
            Some(("$date", Value::Number(time))) => {
                self.0.extend([DATE, 1]);
                self.0.extend(double(time)?.to_be_bytes());
            }
            Some(("$double", Value::String(text))) => {
                let double: f64 =
                    text.parse().map_err(|_| Amf3Error::Unfit("a $double that is not a number"))?;
                self.marked(DOUBLE).0.extend(double.to_be_bytes());
            }
            _ => match (members.get("$assoc"), members.get("$dense"), members.len()) {
                (Some(Value::Object(named)), Some(Value::Array(dense)), 2) => {
                    self.array(named, dense, depth)?
                }
                _ => self.object(members, depth)?,
            },
        }
        Ok(())
    }

    /// An object with a class name is written as sealed (with fixed members), as WebORB does.
    fn object(&mut self, members: &Map<String, Value>, depth: usize) -> Result<(), Amf3Error> {
        let Some(Value::String(class)) = members.get("$class") else {
            self.marked(OBJECT).u29(NEW_CLASS | DYNAMIC)?;
            return self.marked(EMPTY_STRING).members(members, depth);
        };
        let sealed = members.iter().filter(|(name, _)| *name != "$class");
        self.marked(OBJECT).u29((members.len() - 1) << 4 | NEW_CLASS)?;
        self.bytes(class.as_bytes())?;
        sealed.clone().try_for_each(|(name, _)| self.bytes(name.as_bytes()))?;
        sealed.into_iter().try_for_each(|(_, value)| self.value(value, depth))
    }

    fn array(
        &mut self,
        named: &Map<String, Value>,
        dense: &[Value],
        depth: usize,
    ) -> Result<(), Amf3Error> {
        self.marked(ARRAY).u29(dense.len() << 1 | 1)?;
        self.members(named, depth)?;
        dense.iter().try_for_each(|value| self.value(value, depth))
    }

    fn members(&mut self, members: &Map<String, Value>, depth: usize) -> Result<(), Amf3Error> {
        for (name, value) in members {
            if name.is_empty() {
                return Err(Amf3Error::Unfit("an empty key"));
            }
            self.bytes(name.as_bytes())?;
            self.value(value, depth)?;
        }
        self.0.push(EMPTY_STRING);
        Ok(())
    }

    fn number(&mut self, number: &Number) -> Result<(), Amf3Error> {
        match number.as_i64() {
            Some(small @ -0x1000_0000..0x1000_0000) => {
                self.marked(INTEGER).u29(small as usize & 0x1fff_ffff)?
            }
            _ => self.marked(DOUBLE).0.extend(double(number)?.to_be_bytes()),
        }
        Ok(())
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<(), Amf3Error> {
        self.u29(bytes.len() << 1 | 1)?;
        self.0.extend(bytes);
        Ok(())
    }

    fn u29(&mut self, number: usize) -> Result<(), Amf3Error> {
        let (more, last) = (|shift: u32| (number >> shift) as u8 | 0x80, number as u8 & 0x7f);
        match number {
            ..0x80 => self.0.push(last),
            0x80..0x4000 => self.0.extend([more(7), last]),
            0x4000..0x20_0000 => self.0.extend([more(14), more(7), last]),
            0x20_0000..0x2000_0000 => self.0.extend([more(22), more(15), more(8), number as u8]),
            _ => return Err(Amf3Error::TooLarge),
        }
        Ok(())
    }

    fn marked(&mut self, marker: u8) -> &mut Self {
        self.0.push(marker);
        self
    }
}

fn double(number: &Number) -> Result<f64, Amf3Error> {
    let is_exact = |double: &f64| number.as_i128().is_none_or(|whole| *double as i128 == whole);
    number.as_f64().filter(is_exact).ok_or_else(|| Amf3Error::Inexact(number.to_string()))
}
