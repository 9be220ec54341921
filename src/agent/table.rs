//! Everything that differs between the agents that bib knows, as data.

use std::path::Path;

/// One agent. Paths are relative to a home folder, and names may hold `*`.
#[derive(Debug)]
pub struct Profile {
    pub name: &'static str,
    /// Programs and npm packages, less their scope, that are this agent.
    programs: &'static [&'static str],
    /// The oldest Node.js that it runs on, as major and minor.
    pub node: Option<(u32, u32)>,
    /// Its provider's variables, which are passed on.
    pub variables: &'static [&'static str],
    /// Variables that move its folders, and the folder that each stands in for.
    pub moved_by: &'static [(&'static str, &'static str)],
    pub settings: &'static [SettingsFile],
    pub login: Option<&'static str>,
    pub login_hint: &'static str,
    /// The authentication method that makes it use a key from the environment, and where it looks for one.
    pub key_login: Option<(&'static str, &'static [&'static str])>,
    /// The folder in which it keeps conversations.
    pub history: Option<&'static str>,
    /// Variables of bib's choosing.
    pub environment: &'static [(&'static str, &'static str)],
    /// A variable of JSON settings in which the worktree is marked as untrusted.
    pub distrust_in: Option<&'static str>,
    /// JSON for the `_meta` of a new or resumed session.
    pub session_meta: Option<&'static str>,
    /// A mode in which it can commit.
    pub mode: Option<&'static str>,
    /// Modes in which it starts a bubblewrap of its own, which Landlock forbids.
    pub sandboxed_modes: &'static [&'static str],
    pub reports_cost: Option<bool>,
    /// It reports its context once for each model call, so the reports add up to the tokens spent.
    pub reports_each_call: bool,
}

/// One of the operator's files, of which the agent gets a copy with only these dotted keys.
#[derive(Debug)]
pub struct SettingsFile {
    pub path: &'static str,
    pub keys: &'static [&'static str],
}

impl Profile {
    /// Recognises an agent by its program, or by a package or script that a launcher such as `npx` is given.
    pub fn of(command: &[String]) -> &'static Profile {
        const LAUNCHERS: [&str; 9] = ["npx", "npm", "pnpx", "pnpm", "yarn", "bunx", "bun", "node", "env"];
        let launched = command.first().is_some_and(|program| LAUNCHERS.contains(&stem(program)));
        let words = command.iter().take(if launched { usize::MAX } else { 1 });
        let mut names = words.map(|word| stem(word.rsplit("node_modules/").next().map_or(word, package)));
        names.find_map(|name| KNOWN.iter().find(|known| known.programs.contains(&name))).unwrap_or(&UNKNOWN)
    }

    /// The variable that moves `path`, the folder that it stands in for, and the rest of `path`. Claude's file in the
    /// home folder itself moves into its one folder.
    pub fn mover<'a>(&self, path: &'a str) -> Option<(&'static str, &'static str, &'a Path)> {
        let path = Path::new(path);
        let mut movers = self.moved_by.iter();
        let within = movers.find_map(|&(variable, folder)| Some((variable, folder, path.strip_prefix(folder).ok()?)));
        within.or(self.moved_by.first().map(|&(variable, folder)| (variable, folder, path)))
    }

    pub fn all() -> impl Iterator<Item = &'static Profile> {
        KNOWN.iter().chain([&UNKNOWN])
    }

    pub fn is_known(&self) -> bool {
        !self.programs.is_empty()
    }
}

/// `@scope/name` of `@scope/name/dist/index.js`; anything else as it is.
fn package(path: &str) -> &str {
    match path.match_indices('/').nth(1) {
        Some((end, _)) if path.starts_with('@') => &path[..end],
        _ => path,
    }
}

/// The last part of a path, less a version or an extension.
fn stem(word: &str) -> &str {
    let name = Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or(word);
    name.split(['@', '.']).next().unwrap_or(name)
}

pub const DEFAULT_PROGRAM: &str = "codex-acp";
pub const DEFAULT_THROUGH_NPX: [&str; 3] = ["npx", "--yes", "@agentclientprotocol/codex-acp"];

/// For an agent that can use any provider.
const WELL_KNOWN_PROVIDERS: &[&str] = &[
    "{OPENAI,ANTHROPIC,AZURE_OPENAI,GEMINI,GOOGLE,GOOGLE_GENERATIVE_AI,OPENROUTER,MISTRAL,GROQ,XAI}_API_KEY",
    "{DEEPSEEK,CEREBRAS,TOGETHER,FIREWORKS,MOONSHOT,DASHSCOPE,OPENCODE}_API_KEY",
    "{OPENAI,ANTHROPIC,GOOGLE_GEMINI}_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_ENDPOINT",
    "OLLAMA_HOST",
    "OPENCODE_DISABLE_*",
];

const UNKNOWN: Profile = Profile {
    name: "",
    programs: &[],
    node: None,
    variables: WELL_KNOWN_PROVIDERS,
    moved_by: &[],
    settings: &[],
    login: None,
    login_hint: "bib does not know this agent, so it runs in an empty home folder; give it a key in \
                 `agent.environment` or `allow.environment`, or name the folder of its login in `allow.write`",
    key_login: None,
    history: None,
    environment: &[],
    distrust_in: None,
    session_meta: None,
    mode: None,
    sandboxed_modes: &[],
    reports_cost: None,
    reports_each_call: false,
};

const OPENCODE_KEYS: &[&str] = &["{model,small_model,provider,enabled_providers,disabled_providers}"];

static KNOWN: [Profile; 4] = [
    Profile {
        name: "Codex",
        programs: &["codex-acp"],
        node: Some((22, 15)),
        variables: &[
            "{CODEX,OPENAI}_API_KEY",
            "OPENAI_{BASE_URL,ORGANIZATION,PROJECT}",
            "CODEX_{CONFIG,CA_CERTIFICATE}",
            "MODEL_PROVIDER",
        ],
        moved_by: &[("CODEX_HOME", ".codex")],
        settings: &[SettingsFile {
            path: ".codex/config.toml",
            keys: &[
                "{model,model_provider,model_providers,model_reasoning_*,model_verbosity,service_tier,oss_provider}",
                "{model_context_window,model_auto_compact_token_limit,openai_base_url,chatgpt_base_url}",
                "{forced_login_method,forced_chatgpt_workspace_id,analytics,features.plugins,profile}",
                "profiles.*.{model,model_provider,model_reasoning_*,model_verbosity,service_tier}",
            ],
        }],
        login: Some(".codex/auth.json"),
        login_hint: "run `codex login`, or set OPENAI_API_KEY; a login in the system's keyring is out of the \
                     sandbox's reach, so set `cli_auth_credentials_store = \"file\"` in ~/.codex/config.toml first",
        key_login: Some(("api-key", &["CODEX_API_KEY", "OPENAI_API_KEY"])),
        history: Some(".codex/sessions"),
        environment: &[("NO_BROWSER", "1")],
        distrust_in: Some("CODEX_CONFIG"),
        // Its own sandbox keeps git's folder read-only, and bib's is around it already.
        mode: Some("agent-full-access"),
        sandboxed_modes: &["read-only", "workspace-write", "agent"],
        reports_cost: Some(false),
        reports_each_call: true,
        ..UNKNOWN
    },
    Profile {
        name: "Claude",
        programs: &["claude-agent-acp", "claude-code-acp"],
        node: Some((22, 0)),
        variables: &[
            "ANTHROPIC_*",
            "CLAUDE_CODE_{OAUTH_TOKEN,USE_*,SKIP_*_AUTH,MAX_*,DISABLE_*,SUBAGENT_MODEL,EFFORT_LEVEL}",
            "{AWS_BEARER_TOKEN_BEDROCK,AWS_REGION,CLOUD_ML_REGION,MAX_THINKING_TOKENS,API_TIMEOUT_MS}",
            "DISABLE_{TELEMETRY,ERROR_REPORTING}",
        ],
        moved_by: &[("CLAUDE_CONFIG_DIR", ".claude")],
        settings: &[
            SettingsFile {
                path: ".claude/settings.json",
                keys: &["{model,availableModels,modelOverrides,effortLevel,alwaysThinkingEnabled,apiKeyHelper}"],
            },
            SettingsFile { path: ".claude.json", keys: &["{primaryApiKey,oauthAccount}"] },
        ],
        login: Some(".claude/.credentials.json"),
        login_hint: "log in with `claude`, or set ANTHROPIC_API_KEY; a login in the macOS keychain is out of the \
                     sandbox's reach, so there run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN",
        history: Some(".claude/projects"),
        environment: &[("NO_BROWSER", "1"), ("DISABLE_AUTOUPDATER", "1")],
        // Without the project's settings, its hooks and servers do not start.
        session_meta: Some(r#"{"claudeCode": {"options": {"settingSources": ["user"]}}}"#),
        // In `auto`, the model service decides what may run.
        mode: Some("default"),
        reports_cost: Some(true),
        ..UNKNOWN
    },
    Profile {
        name: "Gemini",
        programs: &["gemini", "gemini-cli"],
        node: Some((20, 0)),
        variables: &[
            "GEMINI_{API_KEY,MODEL}",
            "GOOGLE_{API_KEY,GEMINI_BASE_URL,VERTEX_BASE_URL,GENAI_*,CLOUD_PROJECT,CLOUD_PROJECT_ID,CLOUD_LOCATION}",
        ],
        moved_by: &[("GEMINI_CLI_HOME", "")],
        settings: &[
            SettingsFile {
                path: ".gemini/settings.json",
                keys: &["{model,modelConfigs,security.auth,selectedAuthType,privacy,general.maxAttempts}"],
            },
            SettingsFile { path: ".gemini/.env", keys: &[] },
        ],
        login: Some(".gemini/oauth_creds.json"),
        login_hint: "log in with `gemini`, or set GEMINI_API_KEY; a key in the system's keyring is out of the \
                     sandbox's reach",
        key_login: Some(("gemini-api-key", &["GEMINI_API_KEY"])),
        history: Some(".gemini/tmp"),
        environment: &[
            ("NO_BROWSER", "1"),
            // In a trusted folder, the project's servers would start.
            ("GEMINI_CLI_TRUST_WORKSPACE", "false"),
            // Under Landlock there are no pseudo-terminals, and every command would fail for want of one.
            ("GEMINI_PTY_INFO", "child_process"),
        ],
        reports_cost: Some(false),
        ..UNKNOWN
    },
    Profile {
        name: "OpenCode",
        programs: &["opencode", "opencode-ai"],
        moved_by: &[
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
        ],
        settings: &[
            SettingsFile { path: ".config/opencode/config.json", keys: OPENCODE_KEYS },
            SettingsFile { path: ".config/opencode/opencode.json", keys: OPENCODE_KEYS },
            SettingsFile { path: ".config/opencode/opencode.jsonc", keys: OPENCODE_KEYS },
        ],
        login: Some(".local/share/opencode/auth.json"),
        login_hint: "run `opencode auth login`, or set your provider's key, such as ANTHROPIC_API_KEY",
        history: Some(".local/share/opencode/history"),
        environment: &[
            ("OPENCODE_DB", "history/opencode.db"),
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            // This stops the project's servers. Nothing stops its plugins, not even `OPENCODE_PURE`.
            ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
        ],
        reports_cost: Some(true),
        ..UNKNOWN
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_recognised_however_they_are_started() {
        for (command, name) in [
            ("codex-acp", "Codex"),
            ("npx --yes @agentclientprotocol/codex-acp", "Codex"),
            ("/usr/bin/npx -y @agentclientprotocol/codex-acp@2.14.1", "Codex"),
            ("node /opt/node_modules/@agentclientprotocol/claude-agent-acp/dist/index.js", "Claude"),
            ("/opt/node_modules/.bin/claude-agent-acp", "Claude"),
            ("gemini --acp", "Gemini"),
            ("pnpm dlx @google/gemini-cli --acp", "Gemini"),
            ("/opt/opencode.exe acp", "OpenCode"),
            ("goose acp --provider gemini", ""),
            ("/home/gemini/agent", ""),
        ] {
            let words: Vec<String> = command.split(' ').map(Into::into).collect();
            assert_eq!(Profile::of(&words).name, name, "{command}");
        }
    }
}
