//! The included and excluded values of one filter.

use crate::redmine::name_resolution::{EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, name_resolution};
use crate::util::error::Result;

/// `None` represents an empty field.
#[derive(Clone)]
pub struct ValueFilter<T> {
    pub included: Vec<Option<T>>,
    pub excluded: Vec<Option<T>>,
}

impl<T> Default for ValueFilter<T> {
    fn default() -> Self {
        Self { included: vec![], excluded: vec![] }
    }
}

impl<T> ValueFilter<T> {
    pub fn map_values<R>(&self, convert: impl Fn(&T) -> R) -> ValueFilter<R> {
        ValueFilter {
            included: map_list(&self.included, &convert),
            excluded: map_list(&self.excluded, &convert),
        }
    }

    pub fn try_map_values<R>(&self, convert: impl Fn(&T) -> Result<R>) -> Result<ValueFilter<R>> {
        Ok(ValueFilter {
            included: try_map_list(&self.included, &convert)?,
            excluded: try_map_list(&self.excluded, &convert)?,
        })
    }

    /// For a value that expands to several, such as a group.
    pub fn try_flat_map_values<R>(&self, convert: impl Fn(&T) -> Result<Vec<R>>) -> Result<ValueFilter<R>> {
        let lists = self.try_map_values(convert)?;
        Ok(ValueFilter { included: flatten_lists(lists.included), excluded: flatten_lists(lists.excluded) })
    }

    /// Iterates over the included and the excluded values.
    pub fn iter_values(&self) -> impl Iterator<Item = &Option<T>> {
        self.included.iter().chain(&self.excluded)
    }

    pub fn is_empty(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    /// Returns the value if the filter consists of exactly one included value.
    pub fn get_single_value(&self) -> Option<&T> {
        match (self.included.as_slice(), self.excluded.as_slice()) {
            ([only], []) => only.as_ref(),
            _ => None,
        }
    }

    /// `has_value` returns whether the field contains the value or, for `None`, whether it is empty.
    pub fn matches_value(&self, has_value: impl Fn(Option<&T>) -> bool) -> bool {
        let is_included =
            self.included.is_empty() || self.included.iter().map(Option::as_ref).any(&has_value);
        is_included && !self.excluded.iter().map(Option::as_ref).any(&has_value)
    }

    /// Returns Redmine's operator and values, or `None` if one Redmine filter cannot express this one.
    pub fn to_redmine_filter(&self) -> Option<(&'static str, Vec<&T>)> {
        match (self.included.as_slice(), self.excluded.as_slice()) {
            ([None], []) => Some(("!*", vec![])),
            ([], [None]) => Some(("*", vec![])),
            (values, []) => Some(("=", values.iter().map(Option::as_ref).collect::<Option<_>>()?)),
            ([], values) => Some(("!", values.iter().map(Option::as_ref).collect::<Option<_>>()?)),
            _ => None,
        }
    }
}

impl ValueFilter<NameOrId> {
    /// Returns whether the filter is exactly `me`.
    pub(super) fn is_current_user(&self) -> bool {
        self.get_single_value().is_some_and(|name| name.matches_keyword("me"))
    }

    /// Rejoins the names that were split as a comma list, such as "Okafor, Rita".
    pub fn resolve_comma_split_names(
        &self,
        redmine: RedmineClient,
        kind: EntityKind,
        scope: &ProjectScope,
    ) -> Result<Self> {
        let mut included: Vec<Option<NameOrId>> = Vec::new();
        for next in &self.included {
            if let Some(Some(last)) = included.last_mut()
                && let Some(next) = next
                && last.parse_id().is_none()
                && let joined = format!("{}, {}", last.0, next.0)
                && name_resolution::has_candidate_with_name(redmine, kind, &joined, scope)?
            {
                *last = NameOrId(joined);
            } else {
                included.push(next.clone());
            }
        }
        Ok(Self { included, excluded: self.excluded.clone() })
    }
}

/// Returns whether `value` is present and between the inclusive bounds `from` and `to`.
pub fn is_in_range<T: PartialOrd + Copy>(value: Option<T>, from: Option<T>, to: Option<T>) -> bool {
    value.is_some_and(|value| from.is_none_or(|from| from <= value) && to.is_none_or(|to| value <= to))
}

fn map_list<T, R>(values: &[Option<T>], convert: impl Fn(&T) -> R) -> Vec<Option<R>> {
    values.iter().map(|value| value.as_ref().map(&convert)).collect()
}

fn try_map_list<T, R>(values: &[Option<T>], convert: impl Fn(&T) -> Result<R>) -> Result<Vec<Option<R>>> {
    values.iter().map(|value| value.as_ref().map(&convert).transpose()).collect()
}

fn flatten_lists<T>(lists: Vec<Option<Vec<T>>>) -> Vec<Option<T>> {
    let mut values = Vec::new();
    for list in lists {
        match list {
            Some(list) => values.extend(list.into_iter().map(Some)),
            None => values.push(None),
        }
    }
    values
}
