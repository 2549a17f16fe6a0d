//! What `network` allows. Nothing here touches the network.

use std::{collections::BTreeSet, net::IpAddr};

use sekisho_workflow::Network;

/// Refused along with the providers that the gate knows. `*` stands for any text.
const MODEL_HOSTS: &[&str] = &[
    "*.api.openai.com",
    "*.chatgpt.com",
    "claude.ai",
    "*.openai.azure.com",
    "*.services.ai.azure.com",
    "bedrock-runtime*.amazonaws.com",
    "*aiplatform.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "*.githubcopilot.com",
    "models.github.ai",
    "router.huggingface.co",
    "api.cerebras.ai",
    "api.cohere.com",
    "api.deepinfra.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.moonshot.ai",
    "api.perplexity.ai",
    "api.together.ai",
    "api.together.xyz",
    "api.x.ai",
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Denial {
    #[error("{host}:{port} is not allowed: add it to the job's `network`")]
    Unlisted { host: String, port: u16 },
    #[error("{0} serves models, which a job reaches through the gate alone: use `providers`")]
    Provider(String),
    #[error("{host} is at the private address {address}: add that address to the job's `network`")]
    Private { host: String, address: IpAddr },
}

impl Denial {
    /// The host, and the entry under `network` that would allow it, if any would.
    pub(super) fn host_and_entry(&self) -> (&str, Option<String>) {
        let bracketed =
            |host: &str| if host.contains(':') { format!("[{host}]") } else { host.into() };
        match self {
            Self::Unlisted { host, port: 80 | 443 } => (host, Some(bracketed(host))),
            Self::Unlisted { host, port } => (host, Some(format!("{}:{port}", bracketed(host)))),
            Self::Provider(host) => (host, None),
            Self::Private { host, address } => (host, Some(bracketed(&address.to_string()))),
        }
    }
}

pub(super) struct Rules {
    allows_all: bool,
    listed: Vec<Listed>,
    providers: Vec<String>,
}

struct Listed {
    host: String,
    /// Without one, every port.
    port: Option<u16>,
}

impl Rules {
    pub(super) fn new(network: &Network) -> Self {
        let (allows_all, entries) = match network {
            Network::All => (true, &[][..]),
            Network::Hosts(entries) => (false, &entries[..]),
        };
        let listed = entries.iter().map(|entry| Listed::new(entry)).collect();
        Self { allows_all, listed, providers: Vec::new() }
    }

    pub(super) fn refusing(self, provider_hosts: &[String]) -> Self {
        Self { providers: provider_hosts.iter().map(|host| normal(host)).collect(), ..self }
    }

    pub(super) fn forwarded_ports(&self) -> Vec<u16> {
        let ports = self.listed.iter().filter(|it| it.is_this_machine()).filter_map(|it| it.port);
        ports.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) fn needs_proxy(&self) -> bool {
        self.allows_all || !self.listed.iter().all(Listed::is_this_machine)
    }

    /// Comes before any look-up, since a look-up itself carries data out. `host` is [`normal`].
    pub(super) fn check_name(&self, host: &str, port: u16) -> Result<(), Denial> {
        let configured = self.providers.iter().map(String::as_str);
        if configured.chain(MODEL_HOSTS.iter().copied()).any(|pattern| matches(pattern, host)) {
            Err(Denial::Provider(host.to_owned()))
        } else if self.allows_all || self.lists(host, port) {
            Ok(())
        } else {
            Err(Denial::Unlisted { host: host.to_owned(), port })
        }
    }

    /// For an address that is not public. Whoever runs a name's DNS can point it anywhere, so the
    /// address itself must be listed.
    pub(super) fn check_private(
        &self,
        host: &str,
        address: IpAddr,
        port: u16,
    ) -> Result<(), Denial> {
        let address = address.to_canonical();
        let literal = address.to_string();
        let is_forwarded = address.is_loopback() && host == "localhost" && self.lists(host, port);
        let is_listed = self.listed.iter().any(|it| it.host == literal && it.covers(port));
        if self.providers.contains(&literal) {
            Err(Denial::Provider(literal))
        } else if is_listed || is_forwarded {
            Ok(())
        } else {
            Err(Denial::Private { host: host.to_owned(), address })
        }
    }

    fn lists(&self, host: &str, port: u16) -> bool {
        self.listed.iter().any(|it| matches(&it.host, host) && it.covers(port))
    }
}

impl Listed {
    fn new(entry: &str) -> Self {
        let with_port =
            entry.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        Self { host: normal(with_port.map_or(entry, |it| it.0)), port: with_port.map(|it| it.1) }
    }

    fn covers(&self, port: u16) -> bool {
        self.port.is_none_or(|listed| listed == port)
    }

    fn is_this_machine(&self) -> bool {
        ["localhost", "127.0.0.1", "::1"].contains(&&*self.host)
    }
}

/// One spelling for each host: lower case, no final dot, and an address in its shortest form.
pub(super) fn normal(host: &str) -> String {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

fn matches(pattern: &str, host: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => host.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => host == pattern,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(entries: &[&str]) -> Rules {
        Rules::new(&Network::Hosts(entries.iter().map(|&entry| entry.into()).collect()))
    }

    #[test]
    fn only_listed_names_and_ports_pass() {
        let rules = listing(&["Feeds.example.com", "*.cdn.example", "db.example:5432"]);
        let passes = |host, port| rules.check_name(&normal(host), port).is_ok();

        assert!(passes("FEEDS.example.com.", 443) && passes("a.b.cdn.example", 80));
        assert!(passes("db.example", 5432) && !passes("db.example", 443));
        for host in ["example.com", "x.feeds.example.com", "feeds.example.com.test", "xcdn.example"]
        {
            assert!(!passes(host, 443), "{host}");
        }
    }

    #[test]
    fn model_providers_are_refused_however_they_are_allowed() {
        let hosts = ["llm.example", "LLM.example.", "api.groq.com", "mine.openai.azure.com"];
        for rules in [listing(&hosts), Rules::new(&Network::All)] {
            let rules = rules.refusing(&["llm.example".into()]);
            for host in hosts.map(normal) {
                assert_eq!(rules.check_name(&host, 443), Err(Denial::Provider(host)));
            }
        }
        assert_eq!(Rules::new(&Network::All).check_name("llm.example", 443), Ok(()));
    }

    #[test]
    fn a_private_address_passes_only_if_it_is_listed_itself() {
        let passes = |rules: Rules, address: &str| {
            rules.check_private("git.example", address.parse().unwrap(), 443).is_ok()
        };

        assert!(passes(listing(&["git.example", "10.0.0.5"]), "::ffff:10.0.0.5"));
        assert!(passes(listing(&["[FD00:0::5]:443"]), "fd00::5"));
        assert!(!passes(listing(&["git.example", "10.0.0.5:22", "*.0.0.5"]), "10.0.0.5"));
        assert!(!passes(listing(&["git.example", "localhost:443"]), "127.0.0.1"));
        assert!(!passes(Rules::new(&Network::All), "10.0.0.5"));
        assert!(!passes(listing(&["10.0.0.5"]).refusing(&["10.0.0.5".into()]), "10.0.0.5"));
    }

    #[test]
    fn ports_of_this_machine_are_forwarded_and_need_no_proxy() {
        let rules = listing(&["localhost:8080", "127.0.0.1:8080", "LOCALHOST:5432"]);
        assert_eq!(rules.forwarded_ports(), [5432, 8080]);
        assert!(!rules.needs_proxy());
    }
}
