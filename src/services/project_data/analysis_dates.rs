//! The date that an analysis describes, and the date that it compares with.

use jiff::civil::Date;

use crate::config::Settings;
use crate::util::error::{Result, build_usage_error};

#[derive(Clone, Copy)]
pub struct AnalysisDates {
    pub today: Date,
    /// Whether `today` is before the clock's date.
    pub is_past: bool,
    pub baseline: Option<Date>,
}

impl AnalysisDates {
    /// `today` defaults to the clock's date.
    pub fn new(settings: &Settings, today: Option<Date>, baseline: Option<Date>) -> Result<Self> {
        let current_date = settings.clock.get_today();
        let today = today.unwrap_or(current_date);
        if let Some(baseline) = baseline
            && (baseline >= today || baseline > current_date)
        {
            return Err(build_usage_error(format!(
                "`baseline` is {baseline}, but must be in the past and before `today` ({today})."
            )));
        }
        Ok(Self { today, is_past: today < current_date, baseline })
    }

    /// The first and last date that must be reconstructed from journals, if any.
    pub fn get_history_range(self) -> Option<(Date, Date)> {
        if self.is_past {
            return Some((self.baseline.unwrap_or(self.today), self.today));
        }
        self.baseline.map(|baseline| (baseline, baseline))
    }
}
