//! Pure text rendering: no I/O and no clock.

pub mod mermaid;
pub mod report;
