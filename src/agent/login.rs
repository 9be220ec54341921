//! Keeps the operator's login file and the one in an agent's home the same file.
//!
//! Renewing a token retires the old one, so a mere copy would log the operator out. The home gets a hard link,
//! which needs no opening in the sandbox. Some agents renew by renaming a new file over the old, which cuts any
//! link, and a link cannot cross file systems. So [`SharedLogin::sync`] carries a change in either direction.

use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use crate::model::Token;

const MAX_BYTES: u64 = 1 << 20;

pub struct SharedLogin {
    operators: PathBuf,
    /// Opened before the agent starts, so that no link it plants on the way there is ever followed.
    folder: fs_err::File,
    name: PathBuf,
    /// What both sides held when they last agreed.
    agreed: Vec<u8>,
}

impl SharedLogin {
    /// `None` when the operator has no login.
    pub fn link(operators: &Path, in_home: &Path) -> io::Result<Option<Self>> {
        let (Ok(operators), Some(folder), Some(name)) =
            (fs_err::canonicalize(operators), in_home.parent(), in_home.file_name())
        else {
            return Ok(None);
        };
        fs_err::create_dir_all(folder)?;
        let agreed = fs_err::read(&operators)?;
        let login = Self { operators, folder: fs_err::File::open(folder)?, name: name.into(), agreed };
        login.hand_to_agent()?;
        Ok(Some(login))
    }

    pub fn sync(&mut self) -> io::Result<()> {
        let agents = self.read_agents().ok();
        let operators = fs_err::read(&self.operators)?;
        let linked = agents.as_ref().is_some_and(|(_, linked)| *linked);
        match agents.map(|(text, _)| text) {
            text if linked || text.as_ref() == Some(&operators) => self.agreed = operators,
            // Where both changed, the operator's wins.
            _ if operators != self.agreed && is_whole(&operators) => {
                self.agreed = operators;
                self.hand_to_agent()?;
            }
            Some(text) if operators == self.agreed && is_whole(&text) => {
                let mut file = tempfile::NamedTempFile::new_in(self.operators.parent().unwrap_or(Path::new("/")))?;
                file.write_all(&text)?;
                file.as_file().sync_all()?;
                file.persist(&self.operators)?;
                self.agreed = text;
                self.hand_to_agent()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The agent's login, and whether it still is the operator's very file.
    fn read_agents(&self) -> io::Result<(Vec<u8>, bool)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = std::fs::File::from(rustix::fs::openat(&self.folder, &self.name, flags, Mode::empty())?);
        let (agents, operators) = (file.metadata()?, fs_err::metadata(&self.operators)?);
        let mut text = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut text)?;
        Ok((text, (agents.dev(), agents.ino()) == (operators.dev(), operators.ino())))
    }

    fn hand_to_agent(&self) -> io::Result<()> {
        let fresh = Token::random().0;
        if rustix::fs::linkat(CWD, &self.operators, &self.folder, &fresh, AtFlags::empty()).is_err() {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let copy = rustix::fs::openat(&self.folder, &fresh, flags, Mode::RUSR | Mode::WUSR)?;
            std::fs::File::from(copy).write_all(&self.agreed)?;
        }
        Ok(rustix::fs::renameat(&self.folder, &fresh, &self.folder, &self.name)?)
    }
}

/// Neither half written nor emptied by a logout.
fn is_whole(login: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Map<_, _>>(login).is_ok_and(|fields| !fields.is_empty())
}

#[cfg(test)]
mod tests {
    use fs_err::os::unix::fs::symlink;

    use super::*;

    struct Scene {
        root: tempfile::TempDir,
    }

    impl Scene {
        fn new() -> Self {
            let scene = Self { root: tempfile::tempdir().unwrap() };
            scene.replace("login.json", r#"{"token":1}"#);
            scene
        }

        fn path(&self, name: &str) -> PathBuf {
            self.root.path().join(name)
        }

        fn share(&self, home: &str) -> SharedLogin {
            SharedLogin::link(&self.path("login.json"), &self.path(home).join("login.json")).unwrap().unwrap()
        }

        fn replace(&self, name: &str, text: &str) {
            fs_err::write(self.path("new"), text).unwrap();
            fs_err::rename(self.path("new"), self.path(name)).unwrap();
        }

        fn read(&self, name: &str) -> String {
            fs_err::read_to_string(self.path(name)).unwrap()
        }
    }

    #[test]
    fn a_token_renewed_anywhere_reaches_everyone() {
        let scene = Scene::new();
        let (mut first, mut second) = (scene.share("first"), scene.share("second"));
        let everywhere = || ["login.json", "first/login.json", "second/login.json"].map(|name| scene.read(name));

        fs_err::write(scene.path("first/login.json"), r#"{"token":2}"#).unwrap();
        assert_eq!(everywhere(), [r#"{"token":2}"#; 3]);

        for (renewer, text) in [("first/login.json", r#"{"token":3}"#), ("login.json", r#"{"token":4}"#)] {
            first.sync().unwrap();
            scene.replace(renewer, text);
            first.sync().unwrap();
            second.sync().unwrap();
            assert_eq!(everywhere(), [text; 3]);
        }
    }

    #[test]
    fn a_login_that_cannot_be_linked_is_kept_in_step() {
        let scene = Scene::new();
        // Another file system, where there is one.
        let elsewhere = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let mut login = scene.share(elsewhere.path().to_str().unwrap());
        let files = [elsewhere.path().join("login.json"), scene.path("login.json")];

        for (from, to, text) in [(0, 1, r#"{"token":2}"#), (1, 0, r#"{"token":3}"#)] {
            fs_err::write(&files[from], text).unwrap();
            login.sync().unwrap();
            assert_eq!(fs_err::read_to_string(&files[to]).unwrap(), text);
        }
    }

    #[test]
    fn a_half_written_login_waits_until_it_is_whole() {
        let scene = Scene::new();
        let mut login = scene.share("home");
        scene.replace("home/login.json", "{\"tok");
        login.sync().unwrap();
        assert_eq!(scene.read("login.json"), r#"{"token":1}"#);

        scene.replace("home/login.json", r#"{"token":3}"#);
        login.sync().unwrap();
        assert_eq!(scene.read("login.json"), r#"{"token":3}"#);
    }

    #[test]
    fn links_that_the_agent_plants_are_not_followed() {
        let scene = Scene::new();
        let mut login = scene.share("home");
        fs_err::create_dir(scene.path("private")).unwrap();
        scene.replace("private/login.json", r#"{"private":true}"#);
        fs_err::remove_file(scene.path("home/login.json")).unwrap();
        symlink(scene.path("private/login.json"), scene.path("home/login.json")).unwrap();
        fs_err::rename(scene.path("home"), scene.path("moved")).unwrap();
        symlink(scene.path("private"), scene.path("home")).unwrap();

        login.sync().unwrap();
        assert_eq!(scene.read("login.json"), r#"{"token":1}"#);

        scene.replace("login.json", r#"{"token":2}"#);
        login.sync().unwrap();
        assert_eq!(scene.read("private/login.json"), r#"{"private":true}"#);
    }
}
