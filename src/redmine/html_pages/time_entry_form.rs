//! The time entry form on an issue's HTML page. Redmine's other time entry forms do not accept an API key.

use html5gum::Token;

use super::fetch::fetch_issue_html;
use super::html::{get_attribute, tokenize_html};
use crate::redmine::RedmineClient;
use crate::redmine::model::NamedRef;
use crate::util::error::Result;

/// Returns the activities of the issue's project. Empty if the page or its form is unavailable.
pub fn fetch_form_activities(redmine: RedmineClient, issue_id: u64) -> Result<Vec<NamedRef>> {
    Ok(parse_activities(&fetch_issue_html(redmine, issue_id)?))
}

fn parse_activities(html: &str) -> Vec<NamedRef> {
    let mut activities = Vec::new();
    let mut option_id = None;
    for token in tokenize_html(html).skip_while(|token| !is_activity_select(token)) {
        match token {
            Token::StartTag(tag) => option_id = get_attribute(&tag, "value").parse().ok(),
            Token::String(text) => {
                if let Some(id) = option_id.take() {
                    activities.push(NamedRef { id, name: String::from_utf8_lossy(&text).into_owned() });
                }
            }
            Token::EndTag(tag) if *tag.name == b"select" => break,
            _ => {}
        }
    }
    activities
}

fn is_activity_select(token: &Token) -> bool {
    matches!(token, Token::StartTag(tag) if get_attribute(tag, "name") == "time_entry[activity_id]")
}
