//! A cumulative sum over dates, with lookups in logarithmic time.

use jiff::civil::Date;

use crate::util::dates::add_days;
use crate::util::sort::IndirectSort;

pub struct PrefixSum(Vec<(Date, f64)>);

impl PrefixSum {
    pub fn from_deltas(mut deltas: Vec<(Date, f64)>) -> Self {
        deltas.sort_indirectly_by_key(|(date, _)| *date);
        let mut total = 0.0;
        for (_, value) in &mut deltas {
            total += *value;
            *value = total;
        }
        Self(deltas)
    }

    pub fn sum_through_date(&self, last_date: Date) -> f64 {
        let delta_count = self.0.partition_point(|(date, _)| *date <= last_date);
        self.0[..delta_count].last().map_or(0.0, |(_, total)| *total)
    }

    /// Sums the deltas from `first_date` to `last_date`, inclusive.
    pub fn sum_date_range(&self, first_date: Date, last_date: Date) -> f64 {
        self.sum_through_date(last_date) - self.sum_through_date(add_days(first_date, -1))
    }
}
