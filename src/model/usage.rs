//! What agents' turns cost.

use derive_more::{Add, AddAssign, Sum};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// `usd` stays 0 with an agent that reports no cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Add, AddAssign, Sum, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: u64,
    pub usd: f64,
    pub seconds: f64,
}

/// One prompt and its reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub at: Timestamp,
    #[serde(flatten)]
    pub usage: Usage,
}
