//! An issue's HTML page: its rendered custom fields, the site's markup, and the edit form.

use html5gum::{StartTag, Token};

use super::html::{get_attribute, tokenize_html};
use super::issue_form::IssueForm;
use crate::config::Markup;

#[derive(Default)]
pub struct IssueHtmlPage {
    /// `None` if the current user may neither edit nor comment.
    pub form: Option<IssueForm>,
    /// `None` if the page has no form.
    pub markup: Option<Markup>,
    custom_fields: Vec<RenderedCustomField>,
}

pub struct RenderedCustomField {
    id: u64,
    /// Redmine's name for the format, such as `list` or `user`.
    pub format: String,
    pub text: String,
}

impl IssueHtmlPage {
    pub fn find_custom_field(&self, id: u64) -> Option<&RenderedCustomField> {
        self.custom_fields.iter().find(|field| field.id == id)
    }

    /// Each field is a `div` that contains a `div` for its label and a `div` for its value.
    pub(super) fn from_html(html: &str) -> Self {
        let mut page = Self { form: IssueForm::from_html(html), ..Self::default() };
        let mut pending_field = None;
        let mut is_in_value = false;
        for token in tokenize_html(html) {
            match token {
                Token::StartTag(tag) if *tag.name == b"script" => {
                    page.markup = page.markup.or(detect_markup(&tag))
                }
                Token::StartTag(tag) if *tag.name == b"div" => match get_attribute(&tag, "class").as_str() {
                    "value" if pending_field.is_some() => {
                        page.custom_fields.extend(pending_field.take());
                        is_in_value = true;
                    }
                    classes => {
                        pending_field = RenderedCustomField::from_css_classes(classes).or(pending_field)
                    }
                },
                Token::String(text) if is_in_value => {
                    if let Some(field) = page.custom_fields.last_mut() {
                        field.text += &String::from_utf8_lossy(&text);
                    }
                }
                Token::EndTag(tag) if *tag.name == b"div" => is_in_value = false,
                _ => {}
            }
        }
        page
    }
}

impl RenderedCustomField {
    /// Parses classes such as `user_cf cf_10 attribute`.
    fn from_css_classes(classes: &str) -> Option<Self> {
        let format = classes.split(' ').find_map(|class| class.strip_suffix("_cf"))?;
        let id = classes.split(' ').find_map(|class| class.strip_prefix("cf_")?.parse().ok())?;
        Some(Self { id, format: format.to_owned(), text: String::new() })
    }
}

fn detect_markup(script: &StartTag<()>) -> Option<Markup> {
    let source = get_attribute(script, "src");
    let toolbars =
        [("textile", Markup::Textile), ("common_mark", Markup::Markdown), ("markdown", Markup::Markdown)];
    toolbars
        .into_iter()
        .find(|(name, _)| source.contains(&format!("jstoolbar/{name}")))
        .map(|(_, markup)| markup)
}
