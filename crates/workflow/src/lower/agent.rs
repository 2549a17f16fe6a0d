//! An agent job's program, model and prompt, and the providers behind models.

use std::{collections::BTreeMap, sync::Arc};

use sekisho_agent_cli::{BUILT_IN, Definition, built_in};
use sekisho_contract::Template;
use sekisho_protocol::{Api, BUILT_IN_PROVIDERS, ModelName, Provider, Tools};

use super::Lowering;
use crate::{
    Agent,
    defaults::BUILT_IN_AGENT,
    diagnostic::Code,
    source::{Span, join},
    syntax::{self, Tool},
    yaml::{At, Either, Field, Named},
};

const REPAIRS: u32 = 2;

impl Lowering<'_, '_, '_> {
    pub(super) fn agent(&mut self, name: &At<String>, written: &syntax::Job) -> Option<Agent> {
        if written.prompt.is_absent() && written.prompt_file.is_absent() {
            return None;
        }
        let prompt = self.prompt(written).unwrap_or_else(|| Template::literal(""));
        let (program, model) = (self.program(written), self.model(name, written));
        let auto_review =
            program.as_ref().is_some_and(|program| self.auto_review(written, program));
        if let (Some(program), Some(model)) = (&program, &model) {
            self.check_api(written, program, model);
        }
        let nameless = || ModelName { provider: String::new(), name: String::new() };
        Some(Agent {
            program: program.or_else(|| built_in(BUILT_IN_AGENT))?,
            model: model.unwrap_or_else(nameless),
            prompt,
            arguments: self.literals(&written.agent_args, "agent_args"),
            auto_review,
            tools: self.tools(written),
            repairs: written.repairs.cloned().unwrap_or(REPAIRS),
        })
    }

    fn prompt(&mut self, written: &syntax::Job) -> Option<Template> {
        if let Some(prompt) = written.prompt.at() {
            self.require_text(prompt.span, &prompt.value, "prompt");
            return self.template(&written.prompt);
        }
        let (span, path) =
            (written.prompt_file.span()?, self.word(&written.prompt_file, "prompt_file")?);
        let path =
            if self.around.folder.is_empty() { path } else { join(self.around.folder, &path) };
        let file =
            self.files.open(&path).map_err(|why| why.report(&path, span, self.problems)).ok()?;
        if !self.files.expand(self.files.text(file).len(), span, self.problems) {
            return None;
        }
        let text = self.files.text(file).to_owned();
        self.require_text(span, &text, &path);
        Some(self.template_at(self.files.whole(file), &text))
    }

    fn program(&mut self, written: &syntax::Job) -> Option<Arc<Definition>> {
        let name = written.agent.get().map_or(BUILT_IN_AGENT, String::as_str);
        self.agents.get(name).cloned().or_else(|| built_in(name).map(Some)).or_else(|| {
            let (message, known) = (
                format!("there is no agent `{name}`"),
                self.agents.keys().copied().chain(BUILT_IN),
            );
            self.problems.unknown(
                Code::UnknownAgent,
                written.agent.span()?,
                message,
                name,
                known,
                "define it under `agents`",
            );
            None
        })?
    }

    fn model(&mut self, job: &At<String>, written: &syntax::Job) -> Option<ModelName> {
        if let Some(model) = &self.around.options.model {
            let place = At { span: Span::default(), value: model.provider.as_str() };
            return self.check_provider(place, " for `--model`").then(|| model.clone());
        }
        if written.model.is_absent() {
            let fix = "add one, such as `model: openai/gpt-5-mini`, here or under `defaults`";
            self.problems.add(
                Code::MissingKey,
                job.span,
                format!("`{}` has no `model`", job.value),
                fix,
            );
        }
        let (span, text) = (written.model.span()?, self.word(&written.model, "model")?);
        let parsed = text.parse::<ModelName>().map_err(|error| {
            let message = error.to_string().replacen(": write", "; write", 1);
            self.problems.add_advised(Code::InvalidValue, span, &message, "write `provider/model`");
        });
        parsed.ok().filter(|model| self.check_provider(At { span, value: &model.provider }, ""))
    }

    pub(super) fn check_provider(&mut self, name: At<&str>, purpose: &str) -> bool {
        let is_known =
            self.providers.contains_key(name.value) || Api::of_built_in(name.value).is_some();
        if !is_known {
            let message = format!("there is no provider `{}`{purpose}", name.value);
            let (span, known) = (
                self.files.narrow(name.span, name.value),
                self.providers.keys().copied().chain(BUILT_IN_PROVIDERS.map(|(name, _)| name)),
            );
            self.problems.unknown(
                Code::UnknownProvider,
                span,
                message,
                name.value,
                known,
                "define it under `providers`",
            );
        }
        is_known
    }

    fn check_api(&mut self, written: &syntax::Job, program: &Definition, model: &ModelName) {
        let api = match self.providers.get(&*model.provider) {
            Some(declared) => declared.map(|provider| provider.api),
            None => Api::of_built_in(&model.provider),
        };
        let Some(api) = api else { return };
        if let Some(agent) = written.agent.at().filter(|_| !program.speaks(api)) {
            let apis: Vec<_> =
                program.apis().iter().map(|api| format!("`{api:?}`").to_lowercase()).collect();
            let message = format!("`{}` does not speak the API that serves `{model}`", agent.value);
            let fix = format!(
                "use a model of a provider whose `api` is {}, or another agent",
                apis.join(" or ")
            );
            self.problems.add(Code::InvalidValue, agent.span, message, fix);
        }
    }

    fn auto_review(&mut self, written: &syntax::Job, program: &Definition) -> bool {
        let Some(At { span, value: true }) = written.auto_review.at() else { return false };
        let is_default = self.defaults.auto_review.span() == Some(*span);
        if !program.supports_auto_review() && !is_default {
            self.problems.add(
                Code::MisplacedKey,
                *span,
                "this agent has no `auto_review`",
                "remove it, or use `agent: codex`",
            );
        }
        program.supports_auto_review()
    }

    fn tools(&mut self, written: &syntax::Job) -> Tools {
        let mut tools = Tools::default();
        for At { span, value } in written.tools.items() {
            match value {
                Either::Short(Tool::Read) => tools.read = true,
                Either::Short(Tool::Write) => tools.write = true,
                Either::Short(Tool::Shell) => tools.shell = true,
                Either::Long(servers) => {
                    for (name, server) in &servers.mcp {
                        let span = self.files.follow(*span, std::slice::from_ref(name));
                        self.require_text(
                            span,
                            server.command.first().map_or("", String::as_str),
                            "command",
                        );
                        if tools.mcp.insert(name.clone(), server.clone()).is_some() {
                            let message = format!("there are two servers called `{name}`");
                            self.problems.add(Code::NameCollision, span, message, "rename one");
                        }
                    }
                }
            }
        }
        tools
    }

    pub(super) fn declared_providers(
        &mut self,
        providers: &Field<Named<Provider>>,
    ) -> BTreeMap<String, Provider> {
        let providers = providers.entries().filter_map(|(name, provider)| {
            self.check_name(name, "a provider");
            let provider = provider.cloned()?;
            let place = |key: &str| self.files.follow(name.span, &[key.to_owned()]);
            if !["http://", "https://"].iter().any(|scheme| provider.base_url.starts_with(scheme)) {
                let fix = "start it with `https://` or `http://`";
                self.problems.add(Code::InvalidValue, place("base_url"), "`base_url` is not a URL", fix);
            }
            if provider.key_env.as_deref().is_some_and(|name| !super::process::is_variable(name)) {
                let fix = "name the variable that holds the key, without `$`, and keep the key itself out of the file";
                self.problems.add(Code::InvalidValue, place("key_env"), "`key_env` is not a variable's name", fix);
            }
            Some((name.value.clone(), provider))
        });
        providers.collect()
    }
}
