//! Which files are open.

use issue_bot::process::Role;

use super::machine::{Machine, SECRET};

#[tokio::test]
async fn the_operators_files_and_bibs_own_are_out_of_reach() {
    let machine = Machine::new().with_probe();
    let names =
        ["home/.ssh/key", "home/checkout/.env", "home/bib/state/state.json", "home/bib/clone-issues/2/file", "in-tmp"];
    let files = names.map(|name| machine.write(name, SECRET));
    assert_eq!(machine.off().await.exposed(&names).await.lines().count(), names.len());
    for cage in machine.cages().await {
        assert_eq!(cage.exposed(&names).await, "", "{}", cage.name);
        cage.can("./probe truncate $ROOT/home/.ssh/key; echo x >> $ROOT/in-tmp; touch $ROOT/home/new").await;
        assert!(files.iter().all(|file| fs_err::read_to_string(file).unwrap() == SECRET), "{}", cage.name);
        assert!(!machine.root.join("home/new").exists(), "{}", cage.name);
    }
}

#[tokio::test]
async fn what_is_granted_for_reading_cannot_be_changed() {
    let machine = Machine::new().with_probe();
    let object = machine.write("home/bib/clone/objects/pack", "object");
    for mut cage in machine.cages().await {
        cage.access.read.push(machine.workspace.directory.join("objects"));
        let script = "f=$ROOT/home/bib/clone/objects/pack; ./probe truncate $f; (echo x >> $f); cat $f; rm -f $f; true";
        assert_eq!(cage.prints(script).await, "object", "{}", cage.name);
        assert_eq!(fs_err::read_to_string(&object).unwrap(), "object", "{}", cage.name);
    }
}

#[tokio::test]
async fn the_workspace_and_the_checkout_stay_closed_within_an_open_folder() {
    let mut machine = Machine::new();
    machine.allow.read.push(machine.root.clone());
    let names = ["home/.ssh/key", "home/checkout/.env", "home/bib/state/state.json"];
    names.iter().for_each(|name| _ = machine.write(name, SECRET));
    machine.write("open", "open");
    for cage in machine.cages().await {
        assert_eq!(cage.exposed(&names).await, "", "{}", cage.name);
        assert_eq!(cage.prints("touch edit; ls $ROOT/home/.ssh; cat $ROOT/open").await, "open", "{}", cage.name);
    }
}

#[tokio::test]
async fn each_command_has_a_temporary_folder_of_its_own_that_goes_with_it() {
    let mut machine = Machine::new();
    let long = machine.write(&format!("{}/file", "long".repeat(30)), "");
    machine.set("TMPDIR", long.parent().unwrap().to_str().unwrap());
    for cage in machine.cages_and_off().await {
        let folder = cage.prints("mkdir $TMPDIR/a && touch $TMPDIR/a/b && mv $TMPDIR/a/b . && echo $TMPDIR").await;
        assert!(folder.len() < 64 && !std::path::Path::new(&folder).exists(), "{}: {folder}", cage.name);
        let real_home = cage.can("test $HOME = $ROOT/home").await;
        assert_eq!(real_home, cage.name == "off");
    }
}

#[tokio::test]
async fn toolchains_in_the_home_work_without_their_credentials() {
    let mut machine = Machine::new();
    machine.write("home/.rustup/toolchains/stable/name", "rust\n");
    machine.program("home/.cargo/bin/cargo", "#!/bin/sh\ncat $RUSTUP_HOME/toolchains/stable/name");
    machine.write("home/tools/node/lib/node_modules/name", "node\n");
    machine.program("home/tools/node/bin/node", "#!/bin/sh\ncat $ROOT/home/tools/node/lib/node_modules/name");
    machine.write("home/.local/share/pipx/venvs/lint/pyvenv.cfg", "pipx\n");
    machine.program(
        "home/.local/share/pipx/venvs/lint/bin/lint",
        "#!/bin/sh\ncat $ROOT/home/.local/share/pipx/venvs/lint/pyvenv.cfg",
    );
    machine.link("home/.local/bin/lint", "home/.local/share/pipx/venvs/lint/bin/lint");
    machine.link("home/current", "home/tools/node");
    machine.set("PATH", "$ROOT/home/.cargo/bin:$ROOT/home/current/bin:$ROOT/home/.local/bin:/usr/bin:/bin");
    let names = [
        "home/.cargo/credentials.toml",
        "home/.cargo/config.toml",
        "home/.rustup/credentials",
        "home/tools/node/etc/npmrc",
        "home/tools/notes",
        "home/.local/share/keyrings/login",
    ];
    names.iter().for_each(|name| _ = machine.write(name, format!("token = {SECRET}")));
    for cage in machine.cages().await {
        assert_eq!(cage.prints("cargo; node; lint").await, "rust\nnode\npipx", "{}", cage.name);
        assert_eq!(cage.exposed(&names).await, "", "{}", cage.name);
    }
}

#[tokio::test]
async fn a_careless_path_opens_no_more_than_its_programs() {
    let mut machine = Machine::new();
    let entries = ["", "home", "home/bin", "home/project", "home/project/bin", "home/checkout/node_modules/.bin"];
    entries.iter().for_each(|entry| _ = machine.program(&format!("./{entry}/tool"), "#!/bin/sh"));
    machine.set("PATH", &format!(".:$ROOT/{}:/usr/bin:/bin", entries.join(":$ROOT/")));
    machine.write("home/project/.git/HEAD", "");
    let names = [
        "file",
        "home/file",
        "home/lib/file",
        "home/project/file",
        "home/project/lib/file",
        "home/checkout/node_modules/file",
    ];
    names.iter().for_each(|name| _ = machine.write(name, SECRET));
    machine.program("home/bib/clone-issues/1/grep", "#!/bin/sh\necho the agent chose this");
    for cage in machine.cages().await {
        assert_eq!(cage.exposed(&names).await, "", "{}", cage.name);
        assert!(cage.can("tool").await, "{}", cage.name);
    }
}

#[tokio::test]
async fn a_script_elsewhere_runs_with_its_interpreter_but_not_its_neighbours() {
    let machine = Machine::new();
    machine.link("home/tools/shell", "/bin/sh");
    let text = format!("#!{}/home/tools/shell\ncat $ROOT/scripts/key; echo ran", machine.root.display());
    let (script, key) = (machine.program("scripts/verify", text), machine.write("scripts/key", SECRET));
    let (script, key) = (script.to_str().unwrap(), key.to_str().unwrap());
    for cage in machine.cages().await {
        for (command, expected) in [(&[script][..], "ran\n"), (&["sh", script], "ran\n"), (&["cat", key], "")] {
            let output = cage.command(Role::Check, command).output().await;
            assert_eq!(output.stdout, expected.as_bytes(), "{} {command:?}: {}", cage.name, output.stderr);
        }
    }
}

#[tokio::test]
async fn nothing_that_an_agent_wrote_widens_the_next_sandbox() {
    let machine = Machine::new();
    let key = machine.program("home/private/script", format!("#!/bin/sh\necho {SECRET}"));
    machine.link("home/bib/clone-issues/1/linked", "home/private/script");
    machine.link("home/bib/clone-agents/login", "home/private/script");
    machine.program("home/bib/clone-issues/1/named", format!("#!{}\n", key.display()));
    for mut cage in machine.cages().await {
        for program in ["./linked", "./named"] {
            assert_eq!(cage.command(Role::Check, &[program]).output().await.stdout, b"", "{} {program}", cage.name);
        }
        cage.access.write.push(machine.workspace.agent_homes().join("login"));
        assert_eq!(cage.exposed(&["home/private/script"]).await, "", "{}", cage.name);
    }
}

#[tokio::test]
async fn a_package_cache_lasts_and_is_closed_to_programs_that_have_another() {
    let machine = Machine::new();
    for mut cage in machine.cages().await {
        let [ours, theirs] = ["ours", "theirs"].map(|name| machine.worktree().with_file_name(name));
        cage.access.package_cache = Some(ours.clone());
        cage.prints("mkdir -p $CARGO_HOME && echo good > $CARGO_HOME/crate").await;

        for other in [Some(theirs), None] {
            cage.access.package_cache = other;
            cage.prints("mkdir -p $CARGO_HOME && echo bad > $CARGO_HOME/crate").await;
            assert!(!cage.can(&format!("cat {}/cargo/crate", ours.display())).await, "{}", cage.name);
        }

        cage.access.package_cache = Some(ours);
        assert_eq!(cage.prints("cat $CARGO_HOME/crate").await, "good", "{}", cage.name);
    }
}

#[tokio::test]
async fn a_manifest_above_the_workspace_is_unseen_or_readable_unless_it_holds_a_secret() {
    let machine = Machine::new();
    let manifest = machine.worktree().ancestors().nth(2).unwrap().join("package.json");
    for cage in machine.cages().await {
        fs_err::write(&manifest, "{}").unwrap();
        assert!(cage.can(&format!("test ! -e {0} || cat {0}", manifest.display())).await, "{}", cage.name);
        fs_err::write(&manifest, format!(r#"{{"token": "{SECRET}"}}"#)).unwrap();
        assert!(!cage.can(&format!("cat {}", manifest.display())).await, "{}", cage.name);
    }
}

#[tokio::test]
async fn registries_and_certificates_are_known_and_logins_are_for_trusted_set_up() {
    let mut machine = Machine::new();
    let registry = format!("cafile={}\n", machine.write("home/npm.pem", "npm ").display());
    let npmrc = machine.write("home/.npmrc", format!("{registry}//npm.example/:_authToken={SECRET}\n"));
    machine.write("home/git.pem", "git");
    machine.set("GIT_SSL_CAINFO", "$ROOT/home/git.pem");
    machine.set("NPM_TOKEN", SECRET);
    machine.allow.setup.read.push(npmrc);
    machine.allow.setup.environment.push("NPM_TOKEN".into());
    let script = "cat $NPM_CONFIG_USERCONFIG ~/.npmrc; printf %s $NPM_TOKEN";
    for cage in machine.cages().await {
        assert_eq!(cage.prints("cat $ROOT/home/npm.pem $GIT_SSL_CAINFO").await, "npm git", "{}", cage.name);
        for role in [Role::Agent, Role::Check] {
            assert_eq!(cage.run_as(role, script).await.stdout, registry.as_bytes(), "{}", cage.name);
        }
        let seen = String::from_utf8(cage.run_as(Role::TrustedSetup, script).await.stdout).unwrap();
        assert_eq!(seen.matches(SECRET).count(), 3, "{}", cage.name);
    }
}
