//! Determines whether a current relation existed on a past date.

use jiff::civil::Date;

/// A journal entry for one relation.
#[derive(Clone, Copy, PartialEq)]
pub enum RelationEvent {
    Added,
    Removed,
}

/// Whether the relation with the chronological `events` existed at the end of `date`.
/// Changing a relation's delay removes it and adds it again, so the first later event determines the result.
pub(super) fn has_relation_on_date(events: &[(Date, RelationEvent)], date: Date) -> bool {
    let next_event = events.iter().find(|(event_date, _)| *event_date > date);
    next_event.is_none_or(|(_, event)| *event == RelationEvent::Removed)
}
