//! The REST API: finds the repository, refuses what it would refuse, and hands over to a read or a write.

mod reads;
mod writes;

use serde_json::{Value, json};

pub use reads::download_log;

use super::access::{APP_LOGIN, INSTALLATION_ID};
use super::call::{Call, segments};
use super::reply::{Answer, Reply};
use super::server::Request;
use super::state::{REPOSITORY_ID, State};

/// A request to the repository.
struct Handler<'a> {
    state: &'a mut State,
    request: &'a Request,
    login: &'a str,
    /// The path after the repository's name.
    route: &'a [String],
}

pub fn serve(state: &mut State, request: &Request) -> Answer {
    let path = segments(&request.path);
    let login = request.login().unwrap_or(APP_LOGIN);
    if request.call == Call::CreateToken {
        return create_token(state, &path[2]);
    }
    let by_id = path[0] == "repositories";
    let (name, route) = if by_id { (state.name.clone(), &path[2..]) } else { (path[1..3].join("/"), &path[3..]) };
    if !state.is_called(&name) || !state.can_read(login) {
        return Err(Reply::not_found());
    }
    if !name.eq_ignore_ascii_case(&state.name) {
        let location = format!("{}?{}", stable_url(state, request), request.query);
        let status = if request.method == "GET" { 301 } else { 307 };
        return Err(Reply::error(status, "Moved Permanently").header("location", location.trim_end_matches('?')));
    }
    if state.settings.archived && request.call.is_write() && request.call != Call::CreateFork {
        return Err(Reply::error(403, "Repository was archived so is read-only."));
    }

    let mut handler = Handler { state, request, login, route };
    match request.call {
        Call::GetRepository => Ok(handler.repository()),
        Call::GetInstallation if handler.state.access.app_installed => {
            Ok(Reply::json(200, json!({"id": INSTALLATION_ID})))
        }
        Call::GetInstallation => Err(Reply::not_found()),
        Call::ListIssues => handler.issues(),
        Call::ListComments => handler.comments(),
        Call::ListCollaborators => handler.collaborators(),
        Call::ListRefs => Ok(handler.refs()),
        Call::ListCheckRuns => handler.check_runs(),
        Call::GetStatus => handler.status(),
        Call::GetJobLog => handler.job_log(),
        Call::CreateComment => handler.create_comment(),
        Call::EditComment => handler.edit_comment(),
        Call::CreateReply => handler.create_reply(),
        Call::React => handler.react(),
        Call::AddLabels => handler.add_labels(),
        Call::RemoveLabel => handler.remove_label(),
        Call::CreatePull => handler.create_pull(),
        Call::EditPull => handler.edit_pull(),
        Call::CreateFork => handler.create_fork(),
        other => unreachable!("{other:?} is not a call to the repository"),
    }
}

fn create_token(state: &mut State, installation: &str) -> Answer {
    if !state.access.app_installed || installation != INSTALLATION_ID.to_string() {
        return Err(Reply::not_found());
    }
    let expires_at = state.now() + state.settings.installation_token_life;
    Ok(Reply::json(201, json!({"token": state.access.issue_token(APP_LOGIN, expires_at), "expires_at": expires_at})))
}

/// The request's address by the repository's id, which is how redirects and `Link` give it.
fn stable_url(state: &State, request: &Request) -> String {
    let route = request.path.split('/').skip(if request.path.starts_with("/repositories/") { 3 } else { 4 });
    route.fold(format!("{}/repositories/{REPOSITORY_ID}", state.url), |url, segment| format!("{url}/{segment}"))
}

fn user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

impl Handler<'_> {
    fn number_at(&self, position: usize) -> Result<u64, Reply> {
        self.route[position].parse().map_err(|_| Reply::not_found())
    }
}
