//! Reads a `postgres://` URL. No error here quotes a part of it that may be a password.

use std::{path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use super::{explain, tls::Trust};

const USUAL_PORT: u16 = 5432;
const SILENCE: Duration = Duration::from_secs(30);
/// For each address of a host. The next one must still be reached before a lease runs out.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_NAME_BYTES: usize = 63;

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) trust: Trust,
    /// Holds all of our tables, and names our channel of notifications.
    pub(super) schema: String,
}

impl Address {
    /// `password` is for a URL that has none.
    pub(super) fn parse(url: &str, password: Option<&str>) -> Result<Self, String> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|it| url.strip_prefix(it));
        let rest = rest.ok_or("it must start with postgres://")?;
        // Otherwise a piece of the password would be taken for the host, and be printed as that.
        if rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(['@', '/', '?'])) {
            return Err(
                "in a user's name or a password, write @ as %40, / as %2F and ? as %3F".into()
            );
        }
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Likewise for one that has slipped into the name of the database, or into another setting.
        let parts = query.split('&').filter(|setting| !setting.starts_with("password="));
        if parts.chain([base]).any(|part| part.contains("password=")) {
            return Err("settings follow one `?`, and have `&` between them".into());
        }
        let (mut mode, mut roots, mut schema) = (None, None, "sekisho".to_owned());
        let mut others = Vec::new();
        for setting in query.split('&').filter(|setting| !setting.is_empty()) {
            let decoded = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
            match setting.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => roots = Some(decoded(value)),
                Some(("schema", value)) => schema = decoded(value),
                _ => others.push(setting),
            }
        }
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if !(1..=MAX_NAME_BYTES).contains(&schema.len()) || !schema.chars().all(is_plain) {
            return Err("`schema` takes up to 63 small letters, digits and underscores".into());
        }

        let config = format!("postgres://{base}?{}", others.join("&")).parse::<Config>();
        let mut config = config.map_err(|error| match query.contains("password=") {
            // The client would name a setting that it does not know, which may be the rest of that.
            true => "a setting is not understood; in a password, write & as %26".to_owned(),
            false => explain(&error),
        })?;
        if let (None, Some(password)) = (config.get_password(), password) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("sekisho");
        }
        // Otherwise a host that is down would keep the client from trying the next.
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        // Otherwise it takes hours to notice a server that has vanished.
        config.keepalives_idle(config.get_keepalives_idle().min(SILENCE / 2));
        config.keepalives_interval(config.get_keepalives_interval().unwrap_or(SILENCE / 6));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE));
        let (mode, trust) = security(mode, roots)?;
        config.ssl_mode(mode);
        Ok(Self { config, trust, schema })
    }

    /// For messages.
    pub(super) fn place(&self) -> String {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&USUAL_PORT);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        let user = self.config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let database = self.config.get_dbname().unwrap_or_default();
        format!("postgres://{user}{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}

/// `sslmode` and `sslrootcert` mean what they do to `psql`.
fn security(mode: Option<&str>, roots: Option<String>) -> Result<(SslMode, Trust), String> {
    let names_roots = roots.is_some();
    let file = roots.filter(|roots| roots != "system").map(PathBuf::from);
    // Anyone can get a certificate from one of the system's authorities, so there the name counts.
    let chain = |file: Option<PathBuf>| Trust::Issuers { checks_name: file.is_none(), file };
    Ok(match mode {
        Some("disable") => (SslMode::Disable, Trust::Anyone),
        Some("verify-full") => (SslMode::Require, Trust::Issuers { file, checks_name: true }),
        Some("verify-ca") => (SslMode::Require, chain(file)),
        None | Some("prefer" | "require") if names_roots => (SslMode::Require, chain(file)),
        None | Some("prefer") => (SslMode::Prefer, Trust::Anyone),
        Some("require") => (SslMode::Require, Trust::Anyone),
        Some(_) => {
            return Err("`sslmode` is disable, prefer, require, verify-ca or verify-full".into());
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_ever_shown() {
        for url in [
            "postgres://me:hunter2@db/runs",
            "postgres://me:a@hunter2@db/runs",
            "postgres://me:1/hunter2@db/runs",
            "postgres://me:1?hunter2=x@db/runs",
            "postgres://me:hunter2",
            "postgres://db/runs?password=hunter2",
            "postgres://db/runs?password=a@hunter2",
            "postgres://db/runs?password=a&hunter2=b",
            "postgres://db/runs&password=hunter2",
            "postgres://db/runs?user=me?password=hunter2",
            "postgres://me:hunter2@db/runs?sslmode=maybe",
            "mysql://me:hunter2@db/runs",
            "host=db password=hunter2",
        ] {
            let shown = Address::parse(url, None).map_or_else(|error| error, |it| it.place());
            assert!(!shown.contains("hunter2"), "{url}: {shown}");
        }
    }

    #[test]
    fn our_own_settings_are_taken_out_and_the_rest_passed_on() {
        let url = "postgresql://me@a:1,b:2/runs?schema=s&sslmode=verify-full&connect_timeout=3";
        let address = Address::parse(url, Some("given")).unwrap();
        assert_eq!((&*address.place(), &*address.schema), ("postgres://me@a:1,b:2/runs", "s"));
        assert_eq!(address.config.get_password(), Some(&b"given"[..]));
        assert_eq!(address.config.get_connect_timeout().unwrap().as_secs(), 3);
    }
}
