//! Shows each attempt's model traffic to whoever records or replays it.

use std::{net::SocketAddr, path::Path, sync::Arc};

use sekisho_engine::Launch;
use sekisho_gate::{Session, Tap};
use sekisho_sandbox::Folder;

use super::Attempt;

pub trait Wiretap: Send + Sync {
    /// For each attempt that may reach a model.
    fn tap(&self, scene: &Scene) -> Arc<dyn Tap>;
}

/// An attempt, and what about it would be different in another run.
pub struct Scene<'a> {
    pub launch: &'a Launch,
    /// The job's own command does not run.
    pub is_stand_in: bool,
    /// The folder that holds its staging, inputs and so on, as it sees it.
    pub cell: &'a Path,
    /// Each with a name for it. Where two are the same text, the first name is the better one.
    pub particulars: Vec<(String, String)>,
}

impl Attempt<'_> {
    pub(super) fn tap(&self, session: &Session, gate: SocketAddr, is_stand_in: bool) {
        let (services, launch) = (self.services, self.launch);
        let Some(wiretap) = &services.wiretap else { return };
        let text = |path: &Path| path.display().to_string();
        let named = [
            ("workdir", Some(text(&services.workdir(self.job)))),
            ("workflow", Some(text(&services.place_of(services.folder.clone())))),
            ("state", Some(text(&services.state.0))),
            ("executable", Some(text(self.cell.executable()))),
            ("home", std::env::home_dir().as_deref().map(text)),
            ("run", Some(launch.message.id.run.to_string())),
            ("idempotency-key", launch.message.key.map(|key| key.to_string())),
            ("gate", Some(format!("http://{gate}"))),
            ("gate-token", Some(session.token().to_owned())),
        ];
        let named = named.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?)));
        let secrets = services.secrets.iter();
        let secrets = secrets.map(|(name, it)| (format!("secret-{name}"), it.trim().to_owned()));
        let keys = services.gate.secrets().into_iter().map(|key| ("key".to_owned(), key));
        let staging = self.cell.folder(Folder::Staging).inside;
        session.tap(wiretap.tap(&Scene {
            launch,
            is_stand_in,
            cell: staging.parent().unwrap_or(&staging),
            particulars: named.chain(secrets).chain(keys).collect(),
        }));
    }
}
