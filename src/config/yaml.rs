//! Parses YAML into JSON values. Every scalar stays a string, so that an API key such as `0123` or `1e5` is unchanged.
//! `serde-saphyr` has no such mode: without a schema it converts `1e5`, `0x1F` and `30.000` to numbers.

use std::collections::HashMap;

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::keys::redact_inline_value;

const MAX_NESTING_DEPTH: usize = 16;
/// Without a limit, nested aliases could double the document's size with each line.
const MAX_ALIAS_EXPANSION_BYTES: usize = 1 << 20;

pub fn parse_yaml(text: &str) -> Result<Value, String> {
    let mut reader =
        YamlReader { parser: Parser::new_from_str(text), anchors: HashMap::new(), expanded_bytes: 0 };
    let mut document = Value::Null;
    loop {
        match reader.read_event()? {
            Event::StreamEnd => return Ok(document),
            Event::StreamStart | Event::DocumentStart | Event::DocumentEnd => {}
            event => match reader.read_value(event, 0)? {
                Value::Null => {}
                value if document.is_null() => document = value,
                _ => return Err("the file contains several documents".into()),
            },
        }
    }
}

struct YamlReader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    anchors: HashMap<usize, Value>,
    expanded_bytes: usize,
}

impl YamlReader<'_> {
    fn read_event(&mut self) -> Result<Event, String> {
        self.parser.next_token().map(|(event, _)| event).map_err(|error| error.to_string())
    }

    /// Reads the next value of a sequence or mapping, or returns `None` at its end.
    fn read_item(&mut self, depth: usize) -> Result<Option<Value>, String> {
        match self.read_event()? {
            Event::SequenceEnd | Event::MappingEnd => Ok(None),
            event => self.read_value(event, depth + 1).map(Some),
        }
    }

    fn read_value(&mut self, event: Event, depth: usize) -> Result<Value, String> {
        let (anchor, value) = match event {
            _ if depth > MAX_NESTING_DEPTH => {
                return Err(format!("the nesting depth exceeds {MAX_NESTING_DEPTH}"));
            }
            Event::Scalar(text, TScalarStyle::Plain, anchor, _)
                if ["", "~", "null"].contains(&text.as_str()) =>
            {
                (anchor, Value::Null)
            }
            Event::Scalar(text, _, anchor, _) => (anchor, text.into()),
            Event::SequenceStart(anchor, _) => {
                (anchor, std::iter::from_fn(|| self.read_item(depth).transpose()).collect::<Result<_, _>>()?)
            }
            Event::MappingStart(anchor, _) => (anchor, self.read_mapping(depth)?.into()),
            Event::Alias(anchor) => (0, self.expand_alias(anchor)?),
            _ => return Err("the file ends where a value is expected".into()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn expand_alias(&mut self, anchor: usize) -> Result<Value, String> {
        let value = self.anchors.get(&anchor).ok_or("an alias refers to itself")?;
        self.expanded_bytes += value.to_string().len();
        if self.expanded_bytes > MAX_ALIAS_EXPANSION_BYTES {
            Err("alias expansion copies more than 1 MiB".into())
        } else {
            Ok(value.clone())
        }
    }

    fn read_mapping(&mut self, depth: usize) -> Result<Map<String, Value>, String> {
        let mut entries = Map::new();
        while let Some(key) = self.read_item(depth)? {
            let key = key.as_str().ok_or("a mapping key is not a string")?.to_owned();
            if entries.insert(key.clone(), self.read_item(depth)?.unwrap_or_default()).is_some() {
                return Err(format!("{} is set twice", redact_inline_value(&key)));
            }
        }
        // A merge key supplies the entries that the mapping does not set.
        if let Some(Value::Object(mut inherited)) = entries.get("<<").cloned() {
            entries.shift_remove("<<");
            inherited.extend(entries);
            return Ok(inherited);
        }
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_yaml_keeps_numeric_and_boolean_scalars_as_strings() {
        for scalar in ["0123", "1e5", "0x1F", "30.000", "True", "1234567890123456789012345678901234567890"] {
            assert_eq!(parse_yaml(&format!("key: {scalar}")).unwrap()["key"], scalar);
        }
    }
}
