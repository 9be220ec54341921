//! An HTTP reply that can still be read and changed, which wiremock's cannot.

use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Both sides are sent. `Err` is for leaving a handler early.
pub type Answer = Result<Reply, Reply>;

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn text(status: u16, text: &str) -> Self {
        Self { body: text.into(), ..Self::empty(status) }.header("content-type", "text/plain")
    }

    pub fn json(status: u16, value: Value) -> Self {
        Self { body: value.to_string().into(), ..Self::empty(status) }.header("content-type", "application/json")
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"message": message, "status": status.to_string()}))
    }

    pub fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    /// A 422, which has its cause in `errors`.
    pub fn invalid(cause: &str) -> Self {
        Self::json(422, json!({"message": "Validation Failed", "errors": [{"code": "custom", "message": cause}]}))
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}
