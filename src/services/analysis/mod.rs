//! The project analyses. Each loads its data with `project_data::load_project_data`.

pub mod earned_value;
pub mod portfolio;
pub mod report;
pub mod schedule;
pub mod scheduling;
pub mod trend;
pub mod workload;
