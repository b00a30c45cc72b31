//! Code shared by the suite, the demo and the benchmark: a mock server, fixtures, and process control.

// Each of the three test targets uses only a subset.
#![allow(dead_code)]

pub mod certificates;
pub mod http;
pub mod json_format;
pub mod live;
pub mod process;
pub mod recording;
pub mod redmine;
pub mod registry;
pub mod sample_calls;
