//! The working calendar and the availability of users.

mod holidays;
mod members;
mod team;

pub use self::holidays::{CompanyCalendar, require_holidays};
pub use self::members::fetch_member_user_ids;
pub use self::team::{build_team_without_holidays, fetch_active_team, fetch_team};
