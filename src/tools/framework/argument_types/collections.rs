//! Arguments that wrap another argument type: options, lists and filters.

use serde_json::{Value, json};

use super::objects::decode_embedded_json;
use crate::services::query::ValueFilter;
use crate::tools::framework::arguments::{Argument, ParseContext};
use crate::tools::framework::blank_values::{reject_blank_strings_on_cli, should_reject_blank_values};
use crate::util::text::{normalize_text, split_list};

const MAX_LIST_ITEMS: usize = 10_000;
const MAX_FILTER_VALUES: usize = 100;

impl<T: Argument> Argument for Option<T> {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(|| None);
    const BLANK_STRINGS: &[&str] = T::BLANK_STRINGS;
    const DETECTS_EMPTY_LIST: bool = true;

    fn build_schema() -> Value {
        T::build_schema()
    }

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        T::parse_value(value, context).map(Some)
    }
}

impl<T: Argument> Argument for Vec<T> {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(Vec::new);

    fn build_schema() -> Value {
        json!({"type": "array", "items": T::build_schema()})
    }

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        let mut items = Vec::new();
        for (index, item) in parse_list_items(value, context)?.iter().enumerate() {
            items
                .push(T::parse_value(item, context).map_err(|reason| format!("at index {index}: {reason}"))?);
        }
        Ok(items)
    }
}

/// A list of values, each of which may be `none` or be negated with `!`.
impl<T: Argument> Argument for ValueFilter<T> {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(ValueFilter::default);

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        let items = parse_list_items(value, context)?;
        if items.is_empty() && should_reject_blank_values(context) {
            return Err(format!("has the blank value {value}"));
        }
        if items.len() > MAX_FILTER_VALUES {
            return Err(format!("has {} values, but the maximum is {MAX_FILTER_VALUES}", items.len()));
        }
        let mut filter = ValueFilter::default();
        for item in items {
            if let Some(operand) = item.as_str().and_then(|text| text.trim().strip_prefix(['!', '！'])) {
                filter.excluded.push(parse_filter_value(&operand.into(), context)?);
            } else if filter.included.is_empty() && !filter.excluded.is_empty() {
                return Err(
                    "is ambiguous; list the included values first, and put ! before each excluded value"
                        .to_owned(),
                );
            } else {
                filter.included.push(parse_filter_value(&item, context)?);
            }
        }
        Ok(filter)
    }
}

/// Returns `None` for the keyword `none`.
fn parse_filter_value<T: Argument>(value: &Value, context: ParseContext) -> Result<Option<T>, String> {
    reject_blank_strings_on_cli("the operand of !", value, context)?;
    if value.as_str().is_some_and(|text| normalize_text(text) == "none") {
        return Ok(None);
    }
    T::parse_value(value, context).map(Some)
}

/// Accepts an array, an array encoded as a string, a comma-separated string or a single item.
fn parse_list_items(value: &Value, context: ParseContext) -> Result<Vec<Value>, String> {
    let items = match (decode_embedded_json(value), value.as_str()) {
        (Ok(Value::Array(items)), _) => items,
        (Ok(Value::String(text)), _) => split_list(&text).map(Value::from).collect(),
        (Ok(item), _) => vec![item],
        // A name may start with a bracket, as in "[UI] Login".
        (Err(_), Some(text)) if !text.contains(['"', '{']) => split_list(text).map(Value::from).collect(),
        (Err(reason), _) => return Err(reason),
    };
    // "$A,$B" with both variables unset.
    let has_only_separators = value.as_str().is_some_and(|text| split_list(text).next().is_none());
    if has_only_separators && should_reject_blank_values(context) {
        return Err(format!("has the blank value {value}"));
    }
    for (index, item) in items.iter().enumerate() {
        reject_blank_strings_on_cli(&format!("index {index}"), item, context)?;
    }
    if items.len() > MAX_LIST_ITEMS {
        return Err(format!("has {} items, but the maximum is {MAX_LIST_ITEMS}", items.len()));
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::call_context::Interface;
    use crate::util::dates::Clock;

    const PARSE_CONTEXT: ParseContext =
        ParseContext { clock: Clock { pinned_today: None }, interface: Interface::Mcp };

    #[test]
    fn parse_id_list_returns_same_ids_for_array_and_string_forms() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let ids: Vec<u64> = (0..rng.usize(1..5)).map(|_| rng.u64(1..1_000_000)).collect();
            let prefixed_ids: Vec<String> = ids.iter().map(|id| format!("#{id}")).collect();
            let full_width_ids: String =
                prefixed_ids.join(",").chars().map(|c| char::from_u32(c as u32 + 0xfee0).unwrap()).collect();
            for value in [
                json!(ids),
                json!(json!(ids).to_string()),
                json!(prefixed_ids),
                json!(prefixed_ids.join(", ")),
                json!(full_width_ids),
            ] {
                assert_eq!(Vec::<u64>::parse_value(&value, PARSE_CONTEXT).unwrap(), ids, "{value}");
            }
        }
    }

    #[test]
    fn parse_filter_accepts_none_and_trailing_negation() {
        let filter = ValueFilter::<u64>::parse_value(&json!("3, none, !4"), PARSE_CONTEXT).unwrap();
        assert_eq!((filter.included, filter.excluded), (vec![Some(3), None], vec![Some(4)]));
        assert!(ValueFilter::<u64>::parse_value(&json!("!3,4"), PARSE_CONTEXT).is_err());
    }
}
