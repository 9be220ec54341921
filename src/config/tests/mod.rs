mod file;
mod manual;
mod places;

use std::path::Path;

use super::Settings;
use crate::error::Result;

fn read_in(folder: &Path, content: impl AsRef<[u8]>) -> Result<Settings> {
    let file = folder.join("réglages.json");
    fs_err::write(&file, content)?;
    Settings::read(&file)
}

fn read(content: impl AsRef<[u8]>) -> Result<Settings> {
    read_in(tempfile::tempdir()?.path(), content)
}
