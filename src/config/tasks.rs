//! The owner's settings for unattended work.

use serde::{Deserialize, Serialize};

use crate::model::Span;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskSettings {
    pub jobs: usize,
    /// Between sweeps in which nothing has happened, and so between two tries of what is held.
    pub sweep: Span,
    /// For `sh -c`, unconfined, before each run.
    pub preflight: Option<String>,
    pub timeout: Span,
    pub cpu_budget: Option<Span>,
    pub start_deadline: Span,
    pub idle: Span,
    pub stall: Span,
    pub check_timeout: Span,
    pub land: bool,
    pub push_branches: bool,
    pub push_base: bool,
}

impl Default for TaskSettings {
    fn default() -> Self {
        Self {
            jobs: 4,
            sweep: Span::seconds(15),
            preflight: None,
            timeout: Span::seconds(4 * 3600),
            cpu_budget: None,
            start_deadline: Span::seconds(120),
            idle: Span::seconds(1800),
            stall: Span::seconds(3600),
            check_timeout: Span::seconds(3600),
            land: false,
            push_branches: false,
            push_base: false,
        }
    }
}

impl TaskSettings {
    pub(super) fn validate(&self) -> Result<(), String> {
        let spans = [self.sweep, self.timeout, self.start_deadline, self.idle, self.stall, self.check_timeout];
        if self.jobs == 0 || spans.iter().any(|span| span.0.as_millis() < 100) {
            return Err("in [tasks], jobs must be at least 1, and each duration at least 100ms".to_owned());
        }
        Ok(())
    }
}
