//! JSON Patch (RFC 6902) and JSON Pointer (RFC 6901). Key order and number text are preserved.

use serde_json::{Number, Value};

use super::json::{self, JsonMember, LazyJsonContainer, LazyJsonNode, MAX_NESTING_DEPTH};
use super::limits::{MAX_DOCUMENT_BYTES, build_size_limit_error};
use crate::util::error::{Error, Result, build_validation_error};
use crate::util::text::truncate_with_ellipsis;

const MAX_PATCH_OPERATIONS: usize = 10_000;

/// Returns the patched document. Its whitespace is unspecified.
pub fn apply_patch(document: &str, operations: &[Value]) -> Result<String> {
    if operations.len() > MAX_PATCH_OPERATIONS {
        return Err(build_validation_error(format!(
            "`patches` has {} operations, but the maximum is {MAX_PATCH_OPERATIONS}.",
            operations.len()
        )));
    }
    let values: Vec<String> = operations.iter().map(|operation| operation["value"].to_string()).collect();
    let mut document = json::parse_and_validate_json(document)?;
    let mut copied_bytes = 0;
    for (index, (operation, value)) in operations.iter().zip(&values).enumerate() {
        apply_operation(&mut document, operation, value, &mut copied_bytes).map_err(|error| {
            error.add_context(format_args!("Patch operation {} failed, so nothing was written", index + 1))
        })?;
    }
    Ok(document.to_json_text().into_owned())
}

fn apply_operation<'a>(
    document: &mut LazyJsonNode<'a>,
    operation: &Value,
    value_text: &'a str,
    copied_bytes: &mut usize,
) -> Result<()> {
    let path = JsonPointer::parse_pointer(require_string_member(operation, "path")?)?;
    match require_string_member(operation, "op")? {
        "add" => {
            require_value_member(operation)?;
            path.add_node(document, path.validate_depth(LazyJsonNode::Raw(value_text))?)
        }
        "remove" => path.remove_node(document).map(drop),
        "replace" => {
            require_value_member(operation)?;
            let node = path.validate_depth(LazyJsonNode::Raw(value_text))?;
            *path.find_node(document)? = node;
            Ok(())
        }
        "move" => move_node(
            document,
            &JsonPointer::parse_pointer(require_string_member(operation, "from")?)?,
            &path,
        ),
        "copy" => {
            let from = JsonPointer::parse_pointer(require_string_member(operation, "from")?)?;
            let copy = from.find_node(document)?.clone();
            // Each copy of the root doubles the document, so the total is limited.
            *copied_bytes += copy.to_json_text().len();
            if *copied_bytes > MAX_DOCUMENT_BYTES {
                return Err(build_size_limit_error());
            }
            path.add_node(document, path.validate_depth(copy)?)
        }
        "test" => {
            let node = path.find_node(document)?;
            if is_node_equal(node, require_value_member(operation)?) {
                return Ok(());
            }
            Err(build_validation_error(format!(
                "the test failed: the value is {}.",
                truncate_with_ellipsis(&json::format_compact_json(&node.to_json_text()), 200)
            )))
        }
        other => Err(build_validation_error(format!(
            "\"op\" is \"{}\", but must be add, remove, replace, move, copy or test.",
            truncate_with_ellipsis(other, 40)
        ))),
    }
}

fn require_string_member<'a>(operation: &'a Value, name: &str) -> Result<&'a str> {
    operation[name]
        .as_str()
        .ok_or_else(|| build_validation_error(format!("the string \"{name}\" is required.")))
}

fn require_value_member(operation: &Value) -> Result<&Value> {
    operation.get("value").ok_or_else(|| build_validation_error("\"value\" is required."))
}

fn move_node(document: &mut LazyJsonNode, from: &JsonPointer, to: &JsonPointer) -> Result<()> {
    if from.segments == to.segments {
        return from.find_node(document).map(drop);
    }
    if to.segments.starts_with(&from.segments) {
        return Err(build_validation_error("a value cannot be moved into itself."));
    }
    let mut node = from.remove_node(document)?;
    if to.segments.len() > from.segments.len() {
        node = to.validate_depth(node)?;
    }
    to.add_node(document, node)
}

pub struct JsonPointer<'a> {
    text: &'a str,
    segments: Vec<String>,
}

impl<'a> JsonPointer<'a> {
    pub fn parse_pointer(text: &'a str) -> Result<Self> {
        let has_valid_escapes = text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        if !has_valid_escapes || !(text.is_empty() || text.starts_with('/')) {
            return Err(build_validation_error(format!(
                "\"{}\" is not a JSON Pointer, such as /content/steps/0.",
                truncate_with_ellipsis(text, 120)
            )));
        }
        let segments =
            text.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~")).collect();
        Ok(Self { text, segments })
    }

    pub fn find_node<'v, 't>(&self, document: &'v mut LazyJsonNode<'t>) -> Result<&'v mut LazyJsonNode<'t>> {
        self.resolve_segments(&self.segments, document)
    }

    fn resolve_segments<'v, 't>(
        &self,
        segments: &[String],
        document: &'v mut LazyJsonNode<'t>,
    ) -> Result<&'v mut LazyJsonNode<'t>> {
        segments
            .iter()
            .map(String::as_str)
            .try_fold(document, get_child_node)
            .ok_or_else(|| self.build_not_found_error())
    }

    fn build_not_found_error(&self) -> Error {
        build_validation_error(format!(
            "the document has no location {}.",
            truncate_with_ellipsis(self.text, 120)
        ))
    }

    fn validate_depth<'t>(&self, node: LazyJsonNode<'t>) -> Result<LazyJsonNode<'t>> {
        if self.segments.len() + json::compute_nesting_depth(&node.to_json_text()) > MAX_NESTING_DEPTH {
            Err(json::build_nesting_error())
        } else {
            Ok(node)
        }
    }

    fn add_node<'t>(&self, document: &mut LazyJsonNode<'t>, node: LazyJsonNode<'t>) -> Result<()> {
        let Some((last_segment, parent_segments)) = self.segments.split_last() else {
            *document = node;
            return Ok(());
        };
        match (
            self.resolve_segments(parent_segments, document)?.parse_container(),
            parse_array_index(last_segment),
        ) {
            (Some(LazyJsonContainer::Object(members)), _) => {
                drop(members.insert(last_segment.as_str().into(), JsonMember(Some(node))))
            }
            (Some(LazyJsonContainer::Array(items)), _) if last_segment == "-" => items.push_back(node),
            (Some(LazyJsonContainer::Array(items)), Some(index)) if index <= items.len() => {
                items.insert(index, node)
            }
            _ => return Err(self.build_not_found_error()),
        }
        Ok(())
    }

    fn remove_node<'t>(&self, document: &mut LazyJsonNode<'t>) -> Result<LazyJsonNode<'t>> {
        let (last_segment, parent_segments) = self
            .segments
            .split_last()
            .ok_or_else(|| build_validation_error("the root of the document cannot be removed."))?;
        let removed = match (
            self.resolve_segments(parent_segments, document)?.parse_container(),
            parse_array_index(last_segment),
        ) {
            (Some(LazyJsonContainer::Object(members)), _) => {
                members.get_mut(last_segment.as_str()).and_then(|member| member.0.take())
            }
            (Some(LazyJsonContainer::Array(items)), Some(index)) => items.remove(index),
            _ => None,
        };
        removed.ok_or_else(|| self.build_not_found_error())
    }
}

fn get_child_node<'v, 't>(node: &'v mut LazyJsonNode<'t>, segment: &str) -> Option<&'v mut LazyJsonNode<'t>> {
    match node.parse_container()? {
        LazyJsonContainer::Object(members) => members.get_mut(segment)?.0.as_mut(),
        LazyJsonContainer::Array(items) => items.get_mut(parse_array_index(segment)?),
    }
}

/// Accepts only digits, without a sign or a leading zero.
fn parse_array_index(segment: &str) -> Option<usize> {
    segment.parse().ok().filter(|index: &usize| index.to_string() == segment)
}

fn is_node_equal(node: &mut LazyJsonNode, value: &Value) -> bool {
    match (node.parse_container(), value) {
        (Some(LazyJsonContainer::Array(a)), Value::Array(b)) => {
            a.len() == b.len() && a.iter_mut().zip(b).all(|(a, b)| is_node_equal(a, b))
        }
        (Some(LazyJsonContainer::Object(a)), Value::Object(b)) => {
            a.values().filter(|member| member.0.is_some()).count() == b.len()
                && b.iter().all(|(key, b)| node.get_member_mut(key).is_some_and(|a| is_node_equal(a, b)))
        }
        (Some(_), _) => false,
        (None, _) => match (json::parse_json(&node.to_json_text()), value) {
            (Ok(Value::Number(a)), Value::Number(b)) => normalize_number(&a) == normalize_number(b),
            (a, b) => a.is_ok_and(|a| a == *b),
        },
    }
}

/// Returns the sign, significant digits and exponent, so that `1.0` equals `1` and long integers are not rounded.
/// Returns `None` for zero.
fn normalize_number(number: &Number) -> Option<(bool, String, i128)> {
    let text = number.as_str();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{integer}{fraction}");
    let digits = digits.trim_start_matches(['-', '0']);
    let exponent = i128::from(exponent.parse::<i64>().unwrap_or(i64::MAX)) + digits.len() as i128
        - fraction.len() as i128;
    if digits.is_empty() {
        return None;
    }
    Some((text.starts_with('-'), digits.trim_end_matches('0').to_owned(), exponent))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn apply_patch_text(document: &str, operations: &str) -> Result<String> {
        let operations: Vec<Value> = serde_json::from_str(operations).unwrap();
        super::apply_patch(document, &operations)
    }

    fn apply_patch(document: Value, operations: &[Value]) -> Result<Value> {
        json::parse_json(&super::apply_patch(&document.to_string(), operations)?)
    }

    fn passes_test(stored: &str, expected: &str) -> bool {
        apply_patch_text(stored, &format!(r#"[{{"op":"test","path":"","value":{expected}}}]"#)).is_ok()
    }

    fn generate_pointer(rng: &mut fastrand::Rng) -> String {
        const SEGMENTS: [&str; 10] = ["/a", "/0", "/1", "/b", "/", "/-", "/~0", "/01", "~", "/new"];
        (0..rng.usize(..4)).map(|_| *rng.choice(&SEGMENTS).unwrap()).collect()
    }

    #[test]
    fn apply_patch_preserves_key_order_and_number_text() {
        let document = r#"{"z":1.0,"2":12345678901234567890123,"gone":0,"a":[1,2]}"#;
        let operations = r#"[{"op":"remove","path":"/gone"},{"op":"replace","path":"/z","value":2.50},
            {"op":"move","from":"/a/0","path":"/a/-"},{"op":"copy","from":"/2","path":"/a~1b"}]"#;
        let expected = r#"{"z":2.50,"2":12345678901234567890123,"a":[2,1],"a/b":12345678901234567890123}"#;
        assert_eq!(apply_patch_text(document, operations).unwrap(), expected);
    }

    #[test]
    fn apply_patch_compares_numbers_by_value_in_test_operation() {
        assert!(passes_test("100", "1.0e2") && passes_test("0.010", "1e-2") && passes_test("0", "-0.0"));
        assert!(
            !passes_test("9007199254740993", "9007199254740992")
                && !passes_test("1", "-1")
                && !passes_test("1", "\"1\"")
        );
    }

    #[test]
    fn apply_patch_rejects_copies_exceeding_size_or_depth_limit() {
        let widening_copies = vec![json!({"op": "copy", "from": "", "path": "/-"}); 60];
        assert!(
            apply_patch(json!(["x".repeat(1000)]), &widening_copies).unwrap_err().message.contains("8 MiB")
        );
        let deepening_copies: Vec<Value> =
            (0..9).map(|n| json!({"op": "copy", "from": "", "path": "/0".repeat(1 << n)})).collect();
        assert!(apply_patch(json!([]), &deepening_copies).unwrap_err().message.contains("nested"));
    }

    #[test]
    fn apply_patch_never_panics_and_remove_reverts_add_for_random_operations() {
        let mut rng = fastrand::Rng::with_seed(3);
        let original = json!({"a": [1, {"b": null}], "": {"0": "x"}, "~": []});
        let mut reverted_count = 0;
        for _ in 0..20_000 {
            let path = generate_pointer(&mut rng);
            let from = generate_pointer(&mut rng);
            let op = *rng.choice(&["add", "remove", "replace", "move", "copy", "test"]).unwrap();
            let result =
                apply_patch(original.clone(), &[json!({"op": op, "path": path, "from": from, "value": 7})]);
            if let Ok(added) = result
                && op == "add"
                && path.ends_with("/new")
            {
                assert_eq!(added.pointer(&path), Some(&json!(7)));
                assert_eq!(
                    apply_patch(added, &[json!({"op": "remove", "path": path})]).unwrap().to_string(),
                    original.to_string()
                );
                reverted_count += 1;
            }
        }
        assert!(reverted_count > 50);
    }
}
