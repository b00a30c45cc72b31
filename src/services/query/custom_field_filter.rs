//! Filters on custom fields.

use jiff::civil::Date;

use super::search::IssueSearch;
use super::value_filter::{ValueFilter, is_in_range};
use crate::redmine::custom_fields::{self, CustomFieldFormat};
use crate::redmine::model::{Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, build_date_range_filter, build_range_filter, issues};
use crate::services::custom_fields::CustomFieldParser;
use crate::util::dates::{Clock, DateOrTimestamp, DateTimeRange};
use crate::util::error::{ErrorCategory, Result};
use crate::util::text::{are_texts_equivalent, normalize_text, split_list};

/// One value of the filter. Ranges are inclusive.
enum CustomFilterValue {
    Exact(String),
    DateRange(Option<Date>, Option<Date>),
    NumberRange(Option<f64>, Option<f64>),
}

pub fn resolve_and_add_custom_filter(
    redmine: RedmineClient,
    search: &mut IssueSearch,
    name: &NameOrId,
    raw_filter: &ValueFilter<String>,
    clock: Clock,
) -> Result<(NamedRef, CustomFieldFormat)> {
    let project = search.project;
    let scope = &ProjectScope::from_optional_root(project);
    let field = name_resolution::resolve_name_strictly(redmine, EntityKind::CustomField, name, scope)?;
    let (definition, filter) = redmine.retry_uncached_on_validation_error(|redmine| {
        let definition = custom_fields::fetch_issue_field_definition(redmine, field.id, project, None)?;
        let mut parser = CustomFieldParser { field: &field, definition, scope, clock };
        let filter = resolve_custom_filter_values(redmine, &mut parser, raw_filter)?;
        Ok((parser.definition, filter))
    })?;
    let field_id = field.id;
    let key = format!("cf_{field_id}");
    match build_redmine_filter(&filter, &definition.format) {
        // The rows need no verification, because an uncached request confirms that Redmine has the filter.
        Some((operator, values))
            if search.can_add_filter(&key, &values)
                && issues::is_filter_available(redmine.bypass_cache(), project, &key)? =>
        {
            search.add_filter(&key, operator, &values, |_| true)
        }
        Some(("=", ref values))
            if let Some(chunks) = split_into_request_chunks(&key, values)
                && issues::is_filter_available(redmine.bypass_cache(), project, &key)? =>
        {
            let matches = redmine.map_concurrently(&chunks, |values| {
                issues::fetch_issue_ids(
                    redmine,
                    issues::build_issues_target(project).with_filter(&key, "=", values),
                )
            })?;
            search.restrict_to_ids(matches.into_iter().flatten().collect());
        }
        _ => search.add_local_filter(definition.build_field_selection(field_id), move |issue| {
            matches_filter(issue, field_id, &filter)
        }),
    }
    Ok((field, definition.format))
}

/// If the options of a list are unavailable, sets them in `parser` to the values that issues use.
fn resolve_custom_filter_values(
    redmine: RedmineClient,
    parser: &mut CustomFieldParser,
    raw_filter: &ValueFilter<String>,
) -> Result<ValueFilter<CustomFilterValue>> {
    let has_unknown_options = parser.definition.format.is_list() && parser.definition.options.is_none();
    if has_unknown_options {
        parser.definition.options = Some(parser.fetch_options_in_use(redmine)?);
    }
    split_comma_lists(redmine, parser, raw_filter)?.try_map_values(|input| {
        match CustomFilterValue::parse_value(redmine, parser, input) {
            // The input may be a valid option that no issue uses.
            Err(error) if has_unknown_options && error.category == ErrorCategory::Validation => {
                Ok(CustomFilterValue::Exact(input.clone()))
            }
            result => result,
        }
    })
}

fn matches_filter(issue: &Issue, field_id: u64, filter: &ValueFilter<CustomFilterValue>) -> bool {
    let stored_values =
        issue.get_custom_value(field_id).map(|field| format_custom_values(&field.value)).unwrap_or_default();
    filter.matches_value(|expected| match expected {
        Some(expected) => stored_values.iter().any(|value| expected.matches_stored_value(value)),
        None => stored_values.is_empty(),
    })
}

/// Splits `values` into chunks that each fit in one request. Returns `None` if a single value is too long.
fn split_into_request_chunks<'a>(key: &str, mut values: &'a [String]) -> Option<Vec<&'a [String]>> {
    let empty_search = IssueSearch::new(None);
    let mut chunks = Vec::new();
    while !values.is_empty() {
        let count = (1..=values.len())
            .take_while(|&count| empty_search.can_add_filter(key, &values[..count]))
            .last()?;
        chunks.push(&values[..count]);
        values = &values[count..];
    }
    Some(chunks)
}

/// Splits `a,b,none` as other filters do. An input such as `none` or `!value` also matches an option with that label.
fn split_comma_lists(
    redmine: RedmineClient,
    parser: &CustomFieldParser,
    raw_filter: &ValueFilter<String>,
) -> Result<ValueFilter<String>> {
    let definition = &parser.definition;
    let mut filter = ValueFilter::default();
    for (values, is_excluded) in [(&raw_filter.included, false), (&raw_filter.excluded, true)] {
        for text in values.iter().map(|value| value.as_deref().unwrap_or("none")) {
            if is_excluded
                && definition.has_option_label(&format!("!{text}"))
                && !definition.has_option_label(text)
            {
                filter.included.push(Some(format!("!{text}")));
                continue;
            }
            let items =
                if parser.is_single_value(redmine, text)? { vec![text] } else { split_list(text).collect() };
            for item in items {
                // The `!` before an unsplit `text` was already parsed with the argument.
                let (list, item) = match item.strip_prefix(['!', '！']) {
                    Some(negated_item) if item != text => (&mut filter.excluded, negated_item),
                    _ if is_excluded => (&mut filter.excluded, item),
                    _ => (&mut filter.included, item),
                };
                let is_none_keyword = normalize_text(item) == "none";
                if is_none_keyword {
                    list.push(None);
                }
                if !is_none_keyword || definition.has_option_label(item) {
                    list.push(Some(item.to_owned()));
                }
            }
        }
    }
    Ok(filter)
}

/// Returns `None` if one Redmine filter cannot express `filter`.
fn build_redmine_filter(
    filter: &ValueFilter<CustomFilterValue>,
    format: &CustomFieldFormat,
) -> Option<(&'static str, Vec<String>)> {
    match filter.get_single_value() {
        Some(CustomFilterValue::DateRange(from, to)) => return build_date_range_filter(*from, *to),
        Some(CustomFilterValue::NumberRange(from, to)) => {
            let is_supported = *format == CustomFieldFormat::Float
                || from.iter().chain(to).all(|number| number.fract() == 0.0);
            return if is_supported { build_range_filter(*from, *to) } else { None };
        }
        _ => {}
    }
    // Redmine reads only the first of several numbers or dates, and an unknown format may be either.
    let (operator, values) = filter.to_redmine_filter()?;
    let texts: Vec<String> =
        values.into_iter().map(CustomFilterValue::to_exact_text).collect::<Option<_>>()?;
    if texts.len() > 1 && *format == CustomFieldFormat::Unknown {
        return None;
    }
    Some((operator, texts))
}

impl CustomFilterValue {
    fn parse_value(redmine: RedmineClient, parser: &CustomFieldParser, input: &str) -> Result<Self> {
        match parser.definition.format {
            CustomFieldFormat::Date => {
                let range = DateTimeRange::parse_text(input, parser.clock)
                    .map_err(|reason| parser.build_value_error(input, &reason))?;
                Ok(Self::DateRange(
                    range.from.map(DateOrTimestamp::to_date),
                    range.to.map(DateOrTimestamp::to_date),
                ))
            }
            CustomFieldFormat::Int | CustomFieldFormat::Float => Self::parse_number_range(input)
                .ok_or_else(|| parser.build_value_error(input, "must be a number, A..B, A.. or ..B")),
            _ => parser.parse_filter_value(redmine, input).map(Self::Exact),
        }
    }

    fn parse_number_range(input: &str) -> Option<Self> {
        let text = normalize_text(input).replace('~', "..");
        let (from, to) = text.split_once("..").unwrap_or((&text, &text));
        match (parse_number_bound(from)?, parse_number_bound(to)?) {
            (None, None) => None,
            (Some(from), Some(to)) if from > to => None,
            (from, to) => Some(Self::NumberRange(from, to)),
        }
    }

    fn to_exact_text(&self) -> Option<String> {
        if let Self::Exact(text) = self { Some(text.clone()) } else { None }
    }

    fn matches_stored_value(&self, value: &str) -> bool {
        match *self {
            Self::Exact(ref text) => are_texts_equivalent(value, text),
            Self::DateRange(from, to) => is_in_range(value.parse().ok(), from, to),
            Self::NumberRange(from, to) => is_in_range(value.trim().parse().ok(), from, to),
        }
    }
}

/// Returns `Some(None)` for an open bound, and `None` if `text` is not a finite number.
fn parse_number_bound(text: &str) -> Option<Option<f64>> {
    match text.trim() {
        "" => Some(None),
        text => text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Some),
    }
}
