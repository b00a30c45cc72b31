//! Pure planning algorithms: no I/O and no clock. `docs/planning.md` defines every metric.

pub mod analysis;
pub mod calendar;
pub mod dependency_graph;
pub mod disclosure;
pub mod earned_value;
pub mod history;
pub mod milestones;
mod model;
pub mod project_health;
pub mod rescheduling;
pub mod scheduler;
pub mod selection;
#[cfg(test)]
mod tests;
pub mod what_if;
pub mod workload;

pub use self::calendar::Calendar;
pub use self::calendar::team::Team;
pub use self::dependency_graph::graph;
pub use self::model::parent_dates::ParentDateMode;
pub use self::model::plan::Plan;
pub use self::model::task::{HierarchyKind, Rollup, Task, TaskRelation, TaskRelationKind, TaskState};
