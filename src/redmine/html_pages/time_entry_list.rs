//! The HTML page that lists time entries. It shows Redmine's own total and the formats of custom fields,
//! which the API does not return.

use html5gum::Token;

use super::fetch::fetch_html;
use super::html::{get_attribute, tokenize_html};
use crate::redmine::{RedmineClient, RequestTarget};
use crate::util::error::Result;

/// Returns the sum of the stored hours of `target`, rounded to minutes or hundredths.
/// `None` if the page is unavailable.
pub fn fetch_total_hours(redmine: RedmineClient, target: &RequestTarget) -> Option<f64> {
    let target = target
        .clone()
        .with_format("html")
        .with_param("set_filter", 1)
        .with_param("c[]", "hours")
        .with_param("t[]", "hours");
    // A timeout is ignored, because the total can be computed without the page.
    parse_total_hours(&fetch_html(redmine, target).ok()??)
}

/// Returns the format of a time entry custom field, which the list has as a CSS class of the field's cells.
pub fn fetch_custom_field_format(redmine: RedmineClient, field_id: u64) -> Result<Option<String>> {
    let column = format!("cf_{field_id}");
    let target = RequestTarget::new("/time_entries").with_param("set_filter", 1).with_param("c[]", &column);
    let html = fetch_html(redmine, target)?.unwrap_or_default();
    let class_prefix = format!("{column} ");
    Ok(tokenize_html(&html).find_map(|token| match token {
        Token::StartTag(tag) if *tag.name == b"td" => {
            get_attribute(&tag, "class").strip_prefix(&class_prefix).map(String::from)
        }
        _ => None,
    }))
}

fn parse_total_hours(html: &str) -> Option<f64> {
    let mut value_tokens = tokenize_html(html)
        .skip_while(|token| !has_class(token, "total-for-hours"))
        .skip_while(|token| !has_class(token, "value"));
    let Token::String(text) = value_tokens.nth(1)? else { return None };
    let text = String::from_utf8_lossy(&text);
    match text.split_once(':') {
        Some((hours, minutes)) => Some(hours.parse::<f64>().ok()? + minutes.parse::<f64>().ok()? / 60.0),
        None => text.replace(',', ".").parse().ok(),
    }
}

fn has_class(token: &Token, class: &str) -> bool {
    matches!(token, Token::StartTag(tag) if get_attribute(tag, "class") == class)
}

#[cfg(test)]
mod tests {
    use super::parse_total_hours;

    #[test]
    fn parse_total_hours_reads_every_timespan_format() {
        for text in ["1234:30", "1234.50", "1234,50"] {
            let html = format!(
                r#"<span class="value">7</span>
                <span class="total-for-hours"><span>Hours:</span> <span class="value">{text}</span></span>"#
            );
            assert_eq!(parse_total_hours(&html), Some(1234.5), "{text}");
        }
        assert_eq!(parse_total_hours("<html>Sign in"), None);
    }
}
