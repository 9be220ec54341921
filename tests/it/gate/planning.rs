//! Finding the commands: the table, projects in folders, and recipes.

use issue_bot::gate::{Source, unverified};
use issue_bot::model::Recipe;
use serde_json::json;

use super::project::{FIX, Files, MAKE, Project, failure, step, verified};
use crate::support::can_run;

#[tokio::test]
async fn each_kind_of_project_gets_its_own_commands() {
    let scripts = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"x\", \"lint\": \"x\", \"typecheck\": \"x\"}}");
    let clippy = (".github/workflows/ci.yml", "steps:\r\n  - run: cargo clippy --tests -- -D warnings\r\n");
    let tests = ("tests/test_a.py", "def test_a(): pass");
    let linters = "[project]\n[tool.ruff]\n[tool.mypy]\nfiles = ['src']\n";
    let pinned = ("requirements-dev.txt", "pytest\nruff==0.5.0\nmypy==1.10\n");
    let cases: [(Files, &[&str]); 22] = [
        (&[("Cargo.toml", ""), clippy], &["cargo fetch", "cargo test", "cargo clippy --tests -- -D warnings"]),
        (
            &[("Cargo.toml", "[workspace]"), ("justfile", "test:\r\n  x\r\n"), ("sub/Cargo.toml", "")],
            &["cargo fetch", "just test"],
        ),
        (&[scripts, ("package-lock.json", "")], &["npm ci", "npm test", "npm run lint", "npm run typecheck"]),
        (&[scripts, ("pnpm-lock.yaml", "")], &["pnpm install", "pnpm test", "pnpm run lint", "pnpm run typecheck"]),
        (
            &[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#), ("yarn.lock", "")],
            &["yarn install"],
        ),
        (
            &[("package.json", r#"{"workspaces": ["*"]}"#), ("a/package.json", scripts.1)],
            &["npm install", "--workspaces"],
        ),
        (&[("package.json", "{}"), ("bun.lock", "")], &["bun install", "bun test"]),
        (&[("deno.json", ""), ("examples/a/go.mod", "")], &["deno test"]),
        (&[("go.mod", ""), ("Makefile", "build:\n")], &["go mod download", "go test", "go vet"]),
        (&[("uv.lock", ""), tests], &["uv sync --frozen", "install pytest", "-m pytest"]),
        (&[("pyproject.toml", linters), tests], &["venv", "install -e . pytest", "-m pytest"]),
        (
            &[("pyproject.toml", linters), pinned, tests],
            &[
                "venv",
                "-r requirements-dev.txt -e . 'ruff==0.5.0' 'mypy==1.10'",
                "-m pytest",
                "-m ruff check",
                "-m mypy",
            ],
        ),
        (
            &[
                (
                    "pyproject.toml",
                    "[project]\noptional-dependencies.tests = []\n[dependency-groups]\ndocs = []\ntest = []",
                ),
                tests,
            ],
            &["venv", "install -e '.[tests]' --group test", "-m pytest"],
        ),
        (
            &[("Cargo.toml", ""), ("tool/Cargo.toml", "")],
            &["cargo fetch", "tool && cargo fetch", "cargo test", "tool && cargo test"],
        ),
        (&[("poetry.lock", ""), tests], &["venv", "poetry install", "-m pytest"]),
        (&[("tox.ini", "[testenv]\ndeps = pytest\n"), tests], &["tox -e py --notest", "tox -e py"]),
        (&[("hatch.toml", "[envs.default.scripts]\ntest = 'pytest'\n"), tests], &["hatch run test"]),
        (&[("Gemfile", ""), ("spec/a_spec.rb", "")], &["bundle config", "bundle install", "bundle exec rspec"]),
        (&[("composer.json", ""), ("phpunit.xml.dist", "")], &["composer install", "composer exec -- phpunit"]),
        (&[("build.gradle.kts", ""), ("gradlew", "")], &["./gradlew"]),
        (&[("my service/pom.xml", "")], &["cd ./'my service' && mvn"]),
        (&[("Reef.sln", ""), ("Reef.Tests/Reef.Tests.csproj", "")], &["dotnet test Reef.sln"]),
    ];
    for (files, expected) in cases {
        let project = Project::new(files, json!({ "sandbox": "off" })).await;
        let lines = project.gate.preview(project.request(1)).await.unwrap().plan.describe();
        assert!(lines.len() == expected.len() && lines.iter().zip(expected).all(|(a, b)| a.contains(b)), "{lines:#?}");
        assert!(!lines.concat().contains("system-site-packages"));
    }
}

#[tokio::test]
async fn a_change_runs_the_checks_of_the_projects_that_it_touches_and_they_speak_only_for_their_language() {
    if !can_run("npm") {
        return;
    }
    let manifest = r#"{ "scripts": { "test": "node --test" } }"#;
    let test = "require('node:test')('works', () => {})";
    let files = [
        ("api/package.json", manifest),
        ("api/a.test.js", test),
        ("web/package.json", manifest),
        ("web/a.test.js", test),
    ];
    let project = Project::new(&files, json!({})).await;
    let both = ["npm test in api", "npm test in web"];
    for (issue, (change, expected)) in (1..).zip([("touch web/b.js", &both[1..]), ("touch shared.js", &both[..])]) {
        let checks = verified(project.judge(issue, change).await).checks;
        assert_eq!(checks.iter().map(|check| &check.name).collect::<Vec<_>>(), expected);
    }
    let evidence = project.judge(3, "touch api/tool.py").await.evidence;
    assert_eq!(unverified(&evidence).as_deref(), Some("none of the tests that bib ran is for `api/tool.py`."));

    let pasted = Project::new(&files, json!({ "checks": project.checks(1).await.plan().to_setting() })).await;
    assert_eq!(verified(pasted.judge(1, "touch web/b.js").await).checks[0].name, both[1]);
    failure(pasted.judge(2, "echo 'throw 1' >> api/a.test.js").await);
}

#[tokio::test]
async fn a_test_target_that_only_runs_a_demo_verifies_nothing() {
    let project = Project::new(&[("Makefile", "test:\n\t@cat README.md\n"), MAKE[1], MAKE[2]], json!({})).await;
    assert!(project.checks(1).await.wants_recipe());
    assert!(unverified(&project.judge(1, "echo oops > README.md").await.evidence).is_some());
}

#[tokio::test]
async fn a_project_without_tests_is_verified_only_by_its_first() {
    let files = [("Cargo.toml", "[package]\nname = 'reef'\nedition = '2021'\n"), ("src/lib.rs", "")];
    let project = Project::new(&files, json!({})).await;
    let report = project.judge(1, "echo 'pub fn a() {}' > src/lib.rs").await;
    assert!(unverified(&report.evidence).unwrap().contains("no tests"));
    verified(project.judge(2, "echo '#[test] fn a() {}' > src/lib.rs").await);

    let switched_off = "mkdir tests; printf '#![cfg(windows)]\\n#[test]\\nfn b() {}' > tests/off.rs";
    let evidence = project.judge(2, switched_off).await.evidence;
    assert!(evidence.proof != Some(issue_bot::model::Proof::TestsPassWithoutFix), "{evidence:#?}");
}

#[tokio::test]
async fn a_recipe_counts_once_it_is_seen_to_test_and_lasts_until_the_build_files_change() {
    let mut project = Project::new(&[MAKE[1], MAKE[2]], json!({})).await;
    let recipe = |setup: &str, test: &str| -> Recipe {
        serde_json::from_value(json!({ "setup": [step("install", setup)], "tests": [step("suite", test)] })).unwrap()
    };
    let mut checks = project.checks(1).await;
    assert!(checks.wants_recipe());
    let refused = [
        (recipe("false", "true"), "set-up `install` failed"),
        (recipe("true", "false"), "the recipe's tests fail in a clean checkout"),
        (recipe("true", "echo all good"), "the recipe tests nothing"),
        (recipe("test -s README.md", "true"), "the recipe tests nothing"),
    ];
    for (recipe, why) in refused {
        assert_eq!(checks.try_recipe(&recipe).await.unwrap().unwrap_err().summary, why);
    }
    checks.try_recipe(&recipe("true", "sh tests/title.sh")).await.unwrap().unwrap();

    project.advance(FIX).await;
    project.restart();
    let checks = project.checks(2).await;
    assert_eq!((checks.wants_recipe(), checks.plan().source()), (false, Source::Recipe));
    failure(project.judge(2, "echo oops > README.md").await);

    project.advance("touch .travis.yml").await;
    let mut checks = project.checks(3).await;
    assert!(checks.wants_recipe());
    checks.do_without_recipe().await.unwrap();
    let checks = project.checks(4).await;
    assert!(!checks.wants_recipe() && checks.plan().is_empty());
}
