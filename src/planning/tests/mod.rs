//! Seeded property tests against brute-force implementations, and manually calculated examples.

mod builders;
mod calendar;
mod dependency_graph;
mod forecast;
mod metrics;
mod scheduler;
mod scheduler_properties;
