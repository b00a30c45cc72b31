//! Translation and locale-specific formatting for English and Japanese.

use jiff::civil::Date;

#[derive(Clone, Copy, PartialEq)]
pub enum ReportLanguage {
    English,
    Japanese,
}

impl ReportLanguage {
    pub fn select_translation<T>(self, english: T, japanese: T) -> T {
        if self == Self::English { english } else { japanese }
    }

    pub fn format_date(self, date: Date) -> String {
        date.strftime(self.select_translation("%-d %b %Y", "%Y/%-m/%-d")).to_string()
    }

    pub fn format_optional_date(self, date: Option<Date>) -> String {
        date.map_or("–".to_owned(), |date| self.format_date(date))
    }

    pub fn format_day_and_month(self, date: Date) -> String {
        date.strftime(self.select_translation("%-d %b", "%-m/%-d")).to_string()
    }

    pub fn format_workday_count(self, days: i64) -> String {
        self.select_translation(
            format!("{days} working day{}", if days == 1 { "" } else { "s" }),
            format!("{days}営業日"),
        )
    }

    pub fn format_issue_count(self, count: usize) -> String {
        self.select_translation(
            format!("{count} issue{}", if count == 1 { "" } else { "s" }),
            format!("{count}件"),
        )
    }

    pub fn format_omitted_count(self, count: usize) -> String {
        self.select_translation(format!("And {count} more."), format!("ほか{count}件"))
    }
}
