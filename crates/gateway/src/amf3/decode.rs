//! AMF3 to JSON, in bounded time and memory.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::*;

/// Decodes one AMF3 value, which must take up all of `bytes`.
pub fn decode(bytes: &[u8]) -> Result<Value, Amf3Error> {
    let mut reader = Reader { rest: bytes, budget: budget_for(bytes), ..Reader::default() };
    let value = reader.value(0)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(Amf3Error::Bad("bytes left over")) }
}

/// What objects of one class have in common.
struct Traits<'a> {
    class: &'a str,
    sealed: Vec<&'a str>,
    is_dynamic: bool,
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    budget: usize,
    strings: Vec<&'a str>,
    traits: Vec<Rc<Traits<'a>>>,
    /// The position of each object so far. A reference is resolved by reading the object again,
    /// which charges its whole cost to the budget again.
    objects: Vec<&'a [u8]>,
    /// Set while a reference is resolved, so that nothing is added to the tables a second time.
    is_rereading: bool,
}

/// The lowest bit of a header says whether the value is a reference or follows inline.
enum Header {
    Reference(usize),
    Inline(usize),
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Result<Value, Amf3Error> {
        if depth > MAX_DEPTH {
            return Err(Amf3Error::TooDeep);
        }
        self.spend(COST_OF_VALUE)?;
        let start = self.rest;
        Ok(match self.take(1)?[0] {
            UNDEFINED => json!({"$undefined": true}),
            NULL => Value::Null,
            FALSE => false.into(),
            TRUE => true.into(),
            // The highest of its 29 bits is the sign.
            INTEGER => ((self.u29()? << 3).cast_signed() >> 3).into(),
            DOUBLE => number(self.double()?),
            STRING => self.string()?.into(),
            marker @ (XML_DOCUMENT | DATE | ARRAY | OBJECT | XML | BYTE_ARRAY) => {
                match self.header()? {
                    Header::Reference(index) => self.reread(index, depth)?,
                    Header::Inline(header) => {
                        self.objects.extend((!self.is_rereading).then_some(start));
                        self.object(marker, header, depth + 1)?
                    }
                }
            }
            _ => return Err(Amf3Error::Bad("a vector, a dictionary or an unknown type")),
        })
    }

    fn object(&mut self, marker: u8, header: usize, depth: usize) -> Result<Value, Amf3Error> {
        Ok(match marker {
            DATE => match self.double()? {
                whole if whole as i64 as f64 == whole => json!({"$date": whole as i64}),
                other => json!({"$date": number(other)}),
            },
            ARRAY => {
                let named = self.members(Map::new(), depth)?;
                // Each element takes at least one byte, so a false count soon runs out of input.
                let dense = (0..header).map(|_| self.value(depth)).collect::<Result<Value, _>>()?;
                match named.is_empty() {
                    true => dense,
                    false => Value::from_iter([("$assoc", named.into()), ("$dense", dense)]),
                }
            }
            OBJECT => {
                let (traits, mut members) = (self.traits(header)?, Map::new());
                if !traits.class.is_empty() {
                    self.spend(COST_OF_VALUE + COST_OF_BYTE * traits.class.len())?;
                    members.insert("$class".into(), traits.class.into());
                }
                for &name in &traits.sealed {
                    self.spend(COST_OF_BYTE * name.len())?;
                    members.insert(name.into(), self.value(depth)?);
                }
                if traits.is_dynamic { self.members(members, depth)? } else { members }.into()
            }
            BYTE_ARRAY => {
                let bytes = self.take(header)?;
                self.spend(COST_OF_BYTE * 2 * bytes.len())?;
                json!({"$bytes": hex::encode(bytes)})
            }
            _ => {
                let xml = self.text(header)?;
                self.spend(COST_OF_BYTE * xml.len())?;
                xml.into()
            }
        })
    }

    fn reread(&mut self, index: usize, depth: usize) -> Result<Value, Amf3Error> {
        let start =
            *self.objects.get(index).ok_or(Amf3Error::Bad("a reference to an unknown object"))?;
        let resume = (self.rest, self.is_rereading);
        (self.rest, self.is_rereading) = (start, true);
        let value = self.value(depth);
        (self.rest, self.is_rereading) = resume;
        value
    }

    /// Reads pairs of a name and a value, until it meets an empty name.
    fn members(
        &mut self,
        mut members: Map<String, Value>,
        depth: usize,
    ) -> Result<Map<String, Value>, Amf3Error> {
        loop {
            match self.string()? {
                "" => return Ok(members),
                name => members.insert(name.into(), self.value(depth)?),
            };
        }
    }

    fn traits(&mut self, header: usize) -> Result<Rc<Traits<'a>>, Amf3Error> {
        if header & 1 == 0 {
            return self
                .traits
                .get(header >> 1)
                .cloned()
                .ok_or(Amf3Error::Bad("a reference to an unknown class"));
        }
        if header & 2 != 0 {
            return Err(Amf3Error::Bad("an externalizable object"));
        }
        let class = self.string()?;
        let name = |_| self.spend(size_of::<&str>()).and_then(|()| self.string());
        let sealed = (0..header >> 3).map(name).collect::<Result<_, _>>()?;
        let traits = Rc::new(Traits { class, sealed, is_dynamic: header & 4 != 0 });
        self.traits.extend((!self.is_rereading).then(|| Rc::clone(&traits)));
        Ok(traits)
    }

    fn string(&mut self) -> Result<&'a str, Amf3Error> {
        let text = match self.header()? {
            Header::Reference(index) => *self
                .strings
                .get(index)
                .ok_or(Amf3Error::Bad("a reference to an unknown string"))?,
            Header::Inline(length) => {
                let text = self.text(length)?;
                self.strings.extend((!text.is_empty() && !self.is_rereading).then_some(text));
                text
            }
        };
        self.spend(COST_OF_BYTE * text.len())?;
        Ok(text)
    }

    fn text(&mut self, length: usize) -> Result<&'a str, Amf3Error> {
        str::from_utf8(self.take(length)?).map_err(|_| Amf3Error::Bad("text that is not UTF-8"))
    }

    fn header(&mut self) -> Result<Header, Amf3Error> {
        let header = self.u29()? as usize;
        Ok(if header & 1 == 0 {
            Header::Reference(header >> 1)
        } else {
            Header::Inline(header >> 1)
        })
    }

    /// Reads a variable-length 29-bit integer. Each of the first three bytes holds seven bits, and
    /// its top bit says whether another byte follows. A fourth byte holds eight bits.
    fn u29(&mut self) -> Result<u32, Amf3Error> {
        let mut number = 0;
        for _ in 0..3 {
            let byte = u32::from(self.take(1)?[0]);
            number = number << 7 | byte & 0x7f;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Ok(number << 8 | u32::from(self.take(1)?[0]))
    }

    fn double(&mut self) -> Result<f64, Amf3Error> {
        Ok(f64::from_be_bytes(self.take(8)?.try_into().map_err(|_| Amf3Error::Truncated)?))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Amf3Error> {
        self.rest.split_off(..length).ok_or(Amf3Error::Truncated)
    }

    fn spend(&mut self, cost: usize) -> Result<(), Amf3Error> {
        self.budget = self.budget.checked_sub(cost).ok_or(Amf3Error::TooLarge)?;
        Ok(())
    }
}

fn number(double: f64) -> Value {
    if double.is_finite() { double.into() } else { json!({"$double": double.to_string()}) }
}
