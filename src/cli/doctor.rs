//! `bib doctor`: checks the whole set-up in one go, without writing to GitHub.

use std::process::ExitCode;

use crate::daemon::{Connection, Place};
use crate::error::Result;
use crate::event::Events;
use crate::ui;

pub async fn run(place: Result<Place>, _json: bool) -> Result<ExitCode> {
    let connection = Connection::open(&place?, &Events::default()).await?;
    ui::print(&format!("{} is reachable as {}", connection.repository.name, connection.repository.viewer));
    Ok(ExitCode::SUCCESS)
}
