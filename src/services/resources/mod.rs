//! Use cases that read or write one kind of Redmine resource, other than issues and time entries.

pub mod attachments;
pub mod full_text_search;
pub mod lychee;
pub mod projects;
pub mod users;
pub mod versions;
pub mod wiki;
