//! The change of one field, as journals, previews and write results report it.

use super::field_value::FieldValue;

#[derive(Clone)]
pub struct FieldDiff {
    /// The output name of a standard field, or the name of a custom field.
    pub name: String,
    pub change: FieldChange,
}

#[derive(Clone)]
pub enum FieldChange {
    Replaced {
        from: FieldValue,
        to: FieldValue,
    },
    /// For a field with several values, such as attachments.
    Collection {
        added: Vec<FieldValue>,
        removed: Vec<FieldValue>,
    },
    /// For a change whose values are not reported, such as a long text.
    Modified,
}

impl FieldDiff {
    /// Builds a `FieldChange::Replaced`.
    pub fn from_values(name: &str, from: FieldValue, to: FieldValue) -> Self {
        Self { name: name.to_owned(), change: FieldChange::Replaced { from, to } }
    }

    /// Builds a `FieldChange::Modified`.
    pub fn from_name(name: &str) -> Self {
        Self { name: name.to_owned(), change: FieldChange::Modified }
    }
}
