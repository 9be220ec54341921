//! Reads the configuration file.

use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::paths::absolute;
use super::remote::is_path;
use super::shape::Shape;
use super::{Allow, Settings};
use crate::error::{Error, Result};
use crate::model::IssueNumber;

const MAX_BYTES: u64 = 1 << 20;

impl Settings {
    /// Reads and validates `file`. Every path in the result is absolute.
    pub fn read(file: &Path) -> Result<Self> {
        let text = read_text(file)?;
        let located = |line: Option<usize>, mut error: Error| {
            let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
            error.message = format!("{}{line}: {}", file.display(), error.message);
            error
        };

        let schema = Self::schema();
        let mut shape = Shape::new(&text, &schema);
        let json = shape.read().map_err(|misfit| located(Some(misfit.line), *misfit.error))?;
        let mut settings: Self = serde_path_to_error::deserialize(json).map_err(|error| {
            let key = error.path().to_string();
            let invalid = Error::setup(format!("`{key}` is invalid")).cause(error.inner());
            located(shape.line_of(&key), invalid.hint("correct the value, or remove the key"))
        })?;
        // The Go bib's way to say "every issue".
        settings.issue = settings.issue.filter(|issue| *issue != IssueNumber(0));

        let whole_path = std::path::absolute(file)?;
        settings.anchor(whole_path.parent().unwrap_or(&whole_path)).map_err(|error| located(None, error))?;
        settings.check().map_err(|fault| located(shape.line_of(&fault.key), *fault.error))?;
        Ok(settings)
    }

    /// The file's JSON Schema.
    pub fn schema() -> Value {
        let options = SchemaSettings::draft07().with(|options| options.inline_subschemas = true);
        options.into_generator().into_root_schema_for::<Self>().to_value()
    }

    /// Makes paths absolute, as seen from `folder`.
    fn anchor(&mut self, folder: &Path) -> Result<()> {
        if self.remote.is_some() {
            self.directory.get_or_insert_with(|| "var/checkout".into());
            self.state_directory.get_or_insert_with(|| "var/state".into());
        }

        let Allow { read, write, setup, .. } = &mut self.allow;
        let allowed = [read, write, &mut setup.read, &mut setup.write].into_iter().flatten();
        let key_file = self.github.app.as_mut().map(|app| &mut app.private_key_file);
        let paths = allowed.chain(&mut self.directory).chain(&mut self.state_directory).chain(key_file);
        // An empty path is left for validation to refuse, rather than taken to mean the whole folder.
        for path in paths.filter(|path| **path != PathBuf::new()) {
            *path = absolute(path, folder)?;
        }

        let route_agents = self.routes.iter_mut().filter_map(|route| route.agent.as_mut());
        let agents = route_agents.chain([&mut self.agent]).map(|agent| &mut agent.command);
        let commands = agents.chain([&mut self.verify, &mut self.notify]);
        // A bare name is looked up on `PATH`.
        let programs = commands.filter_map(|command| command.first_mut()).filter(|program| program.contains('/'));
        // A check's program belongs to the checkout, unless it is in the home folder.
        let checks = self.checks.iter_mut().flat_map(|checks| {
            let ruled = checks.rules.iter_mut().flat_map(|rule| &mut rule.checks);
            ruled.chain(&mut checks.setup).chain(&mut checks.always).chain(&mut checks.otherwise)
        });
        let at_home = checks.filter_map(|check| check.command.first_mut()).filter(|program| program.starts_with("~/"));
        let mirror = self.remote.as_mut().filter(|remote| is_path(remote) && !remote.starts_with('/'));
        for text in programs.chain(at_home).chain(mirror) {
            *text = absolute(Path::new(text), folder)?.to_string_lossy().into_owned();
        }
        Ok(())
    }
}

fn read_text(file: &Path) -> Result<String> {
    let unreadable = || Error::setup(format!("could not read the configuration in {}", file.display()));
    let mut bytes = Vec::new();
    fs_err::File::open(file)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable().cause(error).hint("give `--config` the path of a JSON file"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unreadable().cause("it is larger than 1 MiB").hint("check that `--config` names the right file"));
    }
    // A byte-order mark overrides the encoding.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().matches('\n').count() + 1;
            Err(unreadable().cause(format!("line {line} is not UTF-8")).hint("save the file as UTF-8"))
        }
    }
}
