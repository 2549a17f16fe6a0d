//! What a job's process is given, and how it is confined.

use std::{path::PathBuf, time::Duration};

use indexmap::{IndexMap, IndexSet};

use super::Lowering;
use crate::{
    Kind, Limits, Network, Process, Workspace,
    diagnostic::Code,
    draft::LinkKind,
    syntax::{self, Access},
    yaml::{At, Either},
};

const COMMAND_TIMEOUT: Duration = Duration::from_mins(30);
const AGENT_TIMEOUT: Duration = Duration::from_hours(1);
const AGENT_IDLE_TIMEOUT: Duration = Duration::from_mins(10);

pub(super) fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Lowering<'_, '_, '_> {
    pub(super) fn process(&mut self, written: &syntax::Job, kind: &Kind) -> Process {
        let mut providers = IndexSet::new();
        let (timeout, idle_timeout) = match kind {
            Kind::Agent(agent) => {
                providers.insert(agent.model.provider.clone());
                (AGENT_TIMEOUT, Some(AGENT_IDLE_TIMEOUT))
            }
            _ => (COMMAND_TIMEOUT, None),
        };
        for At { span, value } in written.providers.items() {
            self.check_provider(At { span: *span, value }, "");
            providers.insert(value.clone());
        }

        let mut env = IndexMap::new();
        for (name, value) in written.env.entries() {
            self.check_variable(name, "env");
            env.extend(self.template(value).map(|value| (name.value.clone(), value)));
        }
        for secret in written.secrets.items() {
            self.check_variable(secret, "secrets");
            if env.contains_key(&secret.value) {
                let message = format!("`{}` is under both `env` and `secrets`", secret.value);
                self.problems.add(Code::NameCollision, secret.span, message, "keep one");
            }
        }

        let limits = written.limits.get().map(|limits| Limits {
            processes: self.positive(&limits.processes, "processes"),
            memory_bytes: limits.memory.get().map(|size| size.0),
            staging_bytes: limits.staging.get().map(|size| size.0),
        });
        Process {
            env,
            providers: providers.into_iter().collect(),
            folder: self.around.folder.into(),
            workdir: self
                .word(&written.workdir, "workdir")
                .map_or_else(|| ".".into(), PathBuf::from),
            workspace: self.workspace(written).unwrap_or(Workspace::ReadOnly),
            read: written
                .read
                .items()
                .map(|path| {
                    self.require_text(path.span, &path.value, "read");
                    self.literal(path, "read").into()
                })
                .collect(),
            network: self.network(written),
            secrets: written.secrets.values().cloned().collect(),
            limits: limits.unwrap_or_default(),
            timeout: written.timeout.get().map_or(timeout, |time| time.0),
            idle_timeout: written.idle_timeout.get().map(|time| time.0).or(idle_timeout),
        }
    }

    fn check_variable(&mut self, At { span, value: name }: &At<String>, key: &str) {
        let is_reserved = ["SEKISHO_", "INPUT_"].iter().any(|prefix| name.starts_with(prefix))
            || name == "HOME"
            || name == "TMPDIR";
        if !is_variable(name) {
            let fix = "use only ASCII letters, digits and `_`, and do not start with a digit";
            self.problems.add(
                Code::InvalidName,
                *span,
                format!("`{name}` cannot name a variable"),
                fix,
            );
        } else if is_reserved {
            let message = format!("`{key}` cannot set `{name}`");
            let fix =
                "choose another name: the Runner sets `SEKISHO_*`, `INPUT_*`, `HOME` and `TMPDIR`";
            self.problems.add(Code::ReservedVariable, *span, message, fix);
        }
    }

    fn workspace(&mut self, written: &syntax::Job) -> Option<Workspace> {
        let At { span, value } = written.workspace.at()?;
        let clone = match value {
            Either::Short(Access::Read) => return Some(Workspace::ReadOnly),
            Either::Short(Access::Write) => return Some(Workspace::Write),
            Either::Long(clone) => clone,
        };
        let has_source = !clone.repo.is_absent() || !clone.reference.is_absent();
        if clone.repo.is_absent() && clone.from.is_absent() || has_source && !clone.from.is_absent()
        {
            let fix = "write either `{ repo: PATH, ref: BRANCH }` or `{ from: JOB }`";
            self.problems.add(
                Code::InvalidValue,
                *span,
                "`workspace` needs one thing to clone",
                fix,
            );
        }
        match clone.from.at() {
            Some(from) => {
                self.link(&from.value, from.span, LinkKind::Workspace).map(Workspace::From)
            }
            None => Some(Workspace::Clone {
                repo: self.template(&clone.repo)?,
                reference: self.template(&clone.reference),
            }),
        }
    }

    fn network(&mut self, written: &syntax::Job) -> Network {
        let hosts = self.literals(&written.network, "network");
        match &hosts[..] {
            [only] if only == "all" => return Network::All,
            [only] if only == "none" => return Network::Hosts(Vec::new()),
            _ => {}
        }
        for At { span, value: host } in
            written.network.items().filter(|host| !host.value.contains("${{"))
        {
            if !is_host(host) {
                let fix = "list hosts such as `example.com`, `*.example.com` or `localhost:8080`, or write `all` on its own";
                self.problems.add(
                    Code::InvalidValue,
                    *span,
                    format!("`{host}` is not a host"),
                    fix,
                );
            } else if ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()) {
                let message = "only single ports of this machine are forwarded";
                self.problems.add(
                    Code::InvalidValue,
                    *span,
                    message,
                    "name the port, as in `localhost:8080`",
                );
            }
        }
        Network::Hosts(hosts)
    }
}

fn is_host(entry: &str) -> bool {
    let with_port =
        entry.rsplit_once(':').filter(|(_, port)| port.parse::<std::num::NonZeroU16>().is_ok());
    let host = with_port.map_or(entry, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None if ["all", "none", "true", "false"].contains(&host) => false,
        None => host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label),
    }
}
