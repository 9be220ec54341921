//! Finds the agent's program, and says plainly when it cannot run.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::table::{DEFAULT_PROGRAM, DEFAULT_THROUGH_NPX, Profile};
use crate::config::Workspace;
use crate::error::{Error, Result};
use crate::process::{Access, Command};

/// Programs that download what they run, each with the variable that names its cache.
const FETCHERS: [(&str, &str); 6] = [
    ("npx", "npm_config_cache"),
    ("npm", "npm_config_cache"),
    ("pnpx", "XDG_CACHE_HOME"),
    ("pnpm", "XDG_CACHE_HOME"),
    ("bunx", "BUN_INSTALL_CACHE_DIR"),
    ("uvx", "UV_CACHE_DIR"),
];

/// The command to run, with its program's full path, and which agent it is. Only the default is ever replaced.
pub async fn find(configured: &[String], search_path: Option<&String>) -> Result<(Vec<String>, &'static Profile)> {
    let here = std::env::current_dir().unwrap_or_default();
    let locate = |program: &str| which::which_in(program, search_path, &here).ok();
    let mut command = match configured {
        [] if locate(DEFAULT_PROGRAM).is_some() => vec![DEFAULT_PROGRAM.into()],
        [] => DEFAULT_THROUGH_NPX.map(String::from).into(),
        given => given.to_vec(),
    };
    let profile = Profile::of(&command);
    let program = locate(&command[0]).ok_or_else(|| match configured {
        [] => Error::setup(format!("found neither `{DEFAULT_PROGRAM}` nor `npx` to fetch it with"))
            .hint("install Node.js 24, or name another ACP agent with `--agent`"),
        _ => Error::setup(format!("could not find the agent's program `{}`", command[0])).hint(
            "install it, or give its path with `--agent` or in `agent.command`; each argument is an `--agent-arg` \
             or an entry of its own",
        ),
    })?;
    if let Some(needed) = profile.node {
        let node = if program.ends_with("node") { Some(program.clone()) } else { locate("node") };
        if program.ends_with("node") || is_node_script(&program) {
            check_node(profile.name, node, needed).await?;
        }
    }
    command[0] = program.to_string_lossy().into();
    Ok((command, profile))
}

/// If `command` downloads the agent, a cache for that which lasts. An adapter is too large to fetch for each issue.
pub fn adapter_cache(command: &[String], workspace: &Workspace) -> Result<Access> {
    let Some((_, variable)) = FETCHERS.iter().find(|(program, _)| Path::new(&command[0]).ends_with(program)) else {
        return Ok(Access::default());
    };
    let cache = workspace.package_cache("adapters");
    fs_err::create_dir_all(&cache)?;
    Ok(Access {
        environment: [(variable.into(), cache.clone().into())].into(),
        write: vec![cache],
        ..Access::default()
    })
}

fn is_node_script(program: &Path) -> bool {
    let mut start = [0; 64];
    let read = fs_err::File::open(program).and_then(|mut file| file.read(&mut start)).unwrap_or_default();
    let first_line = start[..read].split(|&byte| byte == b'\n').next().unwrap_or_default();
    first_line.starts_with(b"#!") && first_line.split(u8::is_ascii_whitespace).any(|word| word == b"node")
}

/// On too old a Node.js, agents crash obscurely or npm quietly picks an old release.
async fn check_node(agent: &str, node: Option<PathBuf>, needed: (u32, u32)) -> Result<()> {
    let lacking = |found: String| {
        Error::setup(format!("{agent} needs Node.js {}.{} or newer, but {found}", needed.0, needed.1))
            .hint("install a current Node.js from https://nodejs.org and put it first on PATH")
    };
    let node = node.ok_or_else(|| lacking("there is no `node` on PATH".into()))?;
    let output = Command::new(&node).arg("--version").deadline(Duration::from_secs(30)).output().await;
    let version = String::from_utf8_lossy(&output.stdout);
    let mut numbers = version.trim().trim_start_matches('v').split('.').map(|number| number.parse::<u32>().ok());
    match numbers.next().flatten().zip(numbers.next().flatten()) {
        Some(found) if found < needed => Err(lacking(format!("`{}` is {}", node.display(), version.trim()))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_that_fetches_the_agent_gets_a_lasting_cache() {
        let folder = tempfile::tempdir().unwrap();
        let access = |program: &str| adapter_cache(&[program.into()], &Workspace::within(folder.path())).unwrap();
        let npx = access("/usr/bin/npx");
        assert!(npx.write[0].is_dir() && npx.environment[std::ffi::OsStr::new("npm_config_cache")] == npx.write[0]);
        assert!(access("/usr/bin/codex-acp").write.is_empty());
    }
}
