//! Which files a confined program can reach: the one value that every back end renders.
//!
//! It is an allow-list of real paths, in which the rule on the longest matching path decides.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};

/// Where two rules name one path, the greater holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Out of reach, down to the names of its files.
    Private,
    /// Its contents are out of reach.
    Secret,
    Read,
    Write,
}

impl Level {
    pub fn is_open(self) -> bool {
        self >= Self::Read
    }
}

#[derive(Debug, Clone, Default)]
pub struct Policy {
    rules: BTreeMap<PathBuf, Level>,
    /// The symbolic links on the way to what is granted, with their targets.
    links: BTreeMap<PathBuf, PathBuf>,
    /// Folders that some confined program can write, now or on another day.
    untrusted: Vec<PathBuf>,
}

/// Where a path really leads, and by which links.
pub struct Route {
    pub real: PathBuf,
    links: Vec<(PathBuf, PathBuf)>,
}

impl Policy {
    /// Stops following links in `folder`, where an agent could point them at anything.
    pub fn distrust(&mut self, folder: &Path) {
        self.untrusted.push(real_path(folder));
    }

    pub fn is_untrusted(&self, real: &Path) -> bool {
        self.untrusted.iter().any(|folder| real.starts_with(folder))
    }

    /// `None` if the path is relative, missing, or passes through a link that an agent could have made.
    pub fn route(&self, path: &Path) -> Option<Route> {
        let mut route = Route { real: PathBuf::new(), links: Vec::new() };
        path.is_absolute().then(|| self.follow(path, &mut route))??;
        Some(route)
    }

    fn follow(&self, path: &Path, route: &mut Route) -> Option<()> {
        const MAX_LINKS: usize = 40;
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = route.real.pop(),
                _ => {
                    route.real.push(component);
                    if route.real.symlink_metadata().ok()?.is_symlink() {
                        let (link, target) = (route.real.clone(), route.real.read_link().ok()?);
                        route.real.pop();
                        if self.is_untrusted(&route.real) || route.links.len() == MAX_LINKS {
                            return None;
                        }
                        route.links.push((link, target.clone()));
                        self.follow(&target, route)?;
                    }
                }
            }
        }
        Some(())
    }

    /// Opens `path`, if it has a [`route`](Self::route), and says where it really is.
    pub fn grant(&mut self, path: &Path, level: Level) -> Option<PathBuf> {
        let Route { real, links } = self.route(path)?;
        self.links.extend(links);
        if self.level(&real) < level {
            self.rules.insert(real.clone(), level);
        }
        Some(real)
    }

    /// Closes `path`, apart from what is granted within it.
    pub fn close(&mut self, path: &Path, level: Level) {
        self.rules.insert(real_path(path), level);
    }

    pub fn level(&self, real: &Path) -> Level {
        real.ancestors().find_map(|path| self.rules.get(path)).copied().unwrap_or(Level::Private)
    }

    pub fn can_read(&self, path: &Path) -> bool {
        self.level(&real_path(path)).is_open()
    }

    fn inherited(&self, real: &Path) -> Level {
        real.parent().map_or(Level::Private, |parent| self.level(parent))
    }

    /// The rules that change anything, each before those within it. Nothing is read-only within what is
    /// writable, since Landlock cannot say that.
    pub fn rules(&self) -> impl Iterator<Item = (&Path, Level)> {
        let mut enclosing: Vec<(&Path, Level)> = Vec::new();
        self.rules.iter().map(|(path, level)| (path.as_path(), *level)).filter(move |&(path, level)| {
            enclosing.retain(|(outer, _)| path.starts_with(outer));
            let outer = enclosing.last().map_or(Level::Private, |(_, level)| *level);
            let matters = if level.is_open() { level > outer } else { outer.is_open() };
            enclosing.extend(matters.then_some((path, level)));
            matters
        })
    }

    /// The strictest rule on anything within `real`, if that closes something.
    pub fn closed_within(&self, real: &Path) -> Option<Level> {
        let later = self.rules.range::<Path, _>((Bound::Excluded(real), Bound::Unbounded));
        later.take_while(|(path, _)| path.starts_with(real)).map(|(_, level)| *level).min().filter(|l| !l.is_open())
    }

    /// The links that lead to something granted, but do not lie in anything granted.
    pub fn loose_links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().filter(|(link, _)| !self.inherited(link).is_open())
    }
}

/// `path` with its links resolved, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    fs_err::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.to_owned(),
    })
}

/// What is in `folder`; nothing, if it cannot be listed.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs_err::DirEntry> + use<> {
    fs_err::read_dir(folder).into_iter().flatten().flatten()
}
