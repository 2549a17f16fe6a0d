//! What a job's process is given, and how it is confined.

use std::{path::PathBuf, time::Duration};

use indexmap::{IndexMap, IndexSet};
use sekisho_contract::Template;

use super::Lowering;
use crate::{
    Kind, Limits, Network, Process, Workspace,
    diagnostic::Code,
    draft::LinkKind,
    network::{BadHost, check_host},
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
            disk_bytes: limits.disk.get().map(|size| size.0),
        });
        let (network, hosts_from_inputs) = self.network(written);
        Process {
            env,
            providers: providers.into_iter().collect(),
            keep_prompts: written.keep_prompts.cloned().unwrap_or(true),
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
            network,
            hosts_from_inputs,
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

    /// Also gives the entries that are made from inputs.
    fn network(&mut self, written: &syntax::Job) -> (Network, Vec<Template>) {
        let (mut hosts, mut from_inputs) = (Vec::new(), Vec::new());
        let is_alone = written.network.items().count() == 1;
        for entry @ At { span, value: host } in written.network.items() {
            match (host.as_str(), check_host(host)) {
                ("all", _) if is_alone => return (Network::All, from_inputs),
                ("none", _) if is_alone => {}
                _ if host.contains("${{") => from_inputs.push(self.host_from_inputs(entry)),
                (_, Ok(())) => hosts.push(host.clone()),
                (_, Err(bad)) => {
                    let fix = match bad {
                        BadHost::Malformed(_) => {
                            "list hosts such as `example.com`, `*.example.com` or `localhost:8080`, or write `all` on its own"
                        }
                        BadHost::NoPort => "name the port, as in `localhost:8080`",
                    };
                    self.problems.add(Code::InvalidValue, *span, bad.to_string(), fix);
                }
            }
        }
        (Network::Hosts(hosts), from_inputs)
    }

    /// No job may choose where another can connect, and any job may give a sub-workflow its inputs.
    fn host_from_inputs(&mut self, At { span, value }: &At<String>) -> Template {
        let template = self.template_at(*span, value);
        let reads_more = template
            .exprs_with_offsets()
            .any(|(_, expr)| expr.paths().iter().any(|path| path.segments[0] != "inputs"));
        if reads_more || self.around.is_inner {
            let message = "`network` may read only the `inputs` of the outermost workflow";
            self.problems.add(Code::Interpolation, *span, message, "write the host itself");
        }
        template
    }
}
