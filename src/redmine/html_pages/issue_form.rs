//! The edit form on an issue's page. It shows what the API hides: the fields that the current user may set,
//! their allowed values, and the lock version.

use html5gum::{StartTag, Token};
use serde::Deserialize;

use super::html::{get_attribute, tokenize_html};
use crate::redmine::fields::{FieldAccess, IssueField};

#[derive(Default)]
pub struct IssueForm {
    /// Redmine refuses a write with this version if the issue has changed since.
    pub lock_version: u64,
    inputs: Vec<FormInput>,
}

#[derive(Clone, Default)]
pub struct FormInput {
    pub key: FormInputKey,
    pub label: String,
    pub is_required: bool,
    /// The format of a custom field, such as `list` or `user`.
    pub format: String,
    /// `None` for a free-form input.
    pub options: Option<Vec<SelectOption>>,
}

#[derive(Clone, PartialEq)]
pub enum FormInputKey {
    /// The key in a write request.
    Standard(String),
    Custom(u64),
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct SelectOption {
    pub value: String,
    #[serde(default)]
    pub label: String,
}

impl FormInputKey {
    pub fn matches_field(&self, field: &IssueField) -> bool {
        matches!(self, Self::Standard(key) if key == field.get_write_key())
    }

    pub fn is_non_nullable_field(&self) -> bool {
        IssueField::iter_writable_fields()
            .any(|field| field.access == FieldAccess::Required && self.matches_field(field))
    }
}

impl Default for FormInputKey {
    fn default() -> Self {
        Self::Standard(String::new())
    }
}

impl IssueForm {
    pub fn find_standard_input(&self, name: &str) -> Option<&FormInput> {
        self.inputs.iter().find(|input| matches!(&input.key, FormInputKey::Standard(key) if key == name))
    }

    pub fn iter_required_inputs(&self) -> impl Iterator<Item = &FormInput> {
        self.inputs.iter().filter(|input| input.is_required)
    }

    pub fn find_custom_input(&self, id: u64) -> Option<&FormInput> {
        self.inputs.iter().find(|input| input.key == FormInputKey::Custom(id))
    }

    pub(super) fn from_html(html: &str) -> Option<Self> {
        let mut parser = FormParser::default();
        for token in tokenize_html(html).skip_while(|token| !is_issue_form_start(token)) {
            match token {
                Token::StartTag(tag) => parser.handle_start_tag(&tag),
                Token::String(text) => parser.handle_text(&String::from_utf8_lossy(&text)),
                Token::EndTag(tag) if *tag.name == b"form" => break,
                Token::EndTag(_) => parser.text_target = TextTarget::Other,
                _ => {}
            }
        }
        Some(Self { lock_version: parser.lock_version?, inputs: parser.inputs })
    }
}

fn is_issue_form_start(token: &Token) -> bool {
    matches!(token, Token::StartTag(tag) if *tag.name == b"form" && get_attribute(tag, "id") == "issue-form")
}

/// Each field is a `p` element that contains a label followed by controls.
#[derive(Default)]
struct FormParser {
    inputs: Vec<FormInput>,
    lock_version: Option<u64>,
    /// The properties parsed so far from the current `p` element.
    pending_input: FormInput,
    /// Whether the last control belongs to the issue, as opposed to the embedded time entry form.
    is_in_issue_control: bool,
    text_target: TextTarget,
}

#[derive(Default)]
enum TextTarget {
    Label,
    Option,
    #[default]
    Other,
}

impl FormParser {
    fn handle_start_tag(&mut self, tag: &StartTag<()>) {
        let classes = get_attribute(tag, "class");
        if let Some(format) = classes.split(' ').find_map(|class| class.strip_suffix("_cf")) {
            self.pending_input.format = format.to_owned();
        }
        match tag.name.as_slice() {
            b"p" => self.pending_input = FormInput::default(),
            b"label" if self.pending_input.label.is_empty() => self.text_target = TextTarget::Label,
            b"span" if classes == "required" => {
                self.pending_input.is_required = true;
                self.text_target = TextTarget::Other;
            }
            b"input" | b"select" | b"textarea" => self.handle_control(tag),
            b"option" => self.handle_option(tag),
            _ => {}
        }
    }

    fn handle_control(&mut self, tag: &StartTag<()>) {
        let name = get_attribute(tag, "name");
        let key = parse_input_key(&name);
        self.is_in_issue_control = key.is_some();
        let Some(key) = key else { return };
        if name == "issue[lock_version]" {
            self.lock_version = get_attribute(tag, "value").parse().ok();
        }
        if self.inputs.last().is_none_or(|last| last.key != key) {
            let options = if *tag.name == b"select" { Some(Vec::new()) } else { None };
            self.inputs.push(FormInput { key, options, ..std::mem::take(&mut self.pending_input) });
        }
        // A single checkbox is a boolean, not a list with one option.
        let input_type = get_attribute(tag, "type");
        if input_type == "radio" || (input_type == "checkbox" && name.ends_with("[]")) {
            self.handle_option(tag);
        }
    }

    fn handle_option(&mut self, tag: &StartTag<()>) {
        let value = get_attribute(tag, "value");
        self.text_target = TextTarget::Other;
        if let Some(input) = self.inputs.last_mut()
            && self.is_in_issue_control
            && !value.is_empty()
        {
            input.options.get_or_insert_default().push(SelectOption { value, label: String::new() });
            self.text_target = TextTarget::Option;
        }
    }

    fn handle_text(&mut self, text: &str) {
        let last_option = self.inputs.last_mut().and_then(|input| input.options.as_mut()?.last_mut());
        match (&self.text_target, last_option) {
            (TextTarget::Label, _) => self.pending_input.label += text.trim(),
            (TextTarget::Option, Some(option)) => option.label += text.trim(),
            _ => {}
        }
    }
}

/// Parses a name such as `issue[subject]` or `issue[custom_field_values][3][]`.
fn parse_input_key(control_name: &str) -> Option<FormInputKey> {
    let mut parts = control_name.strip_prefix("issue[")?.split(['[', ']']).filter(|part| !part.is_empty());
    match parts.next()? {
        "custom_field_values" => parts.next()?.parse().ok().map(FormInputKey::Custom),
        name => Some(FormInputKey::Standard(name.to_owned())),
    }
}
