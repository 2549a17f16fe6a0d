//! From a definition and a task to a process to launch.

use std::path::{Path, PathBuf};

use sekisho_protocol::{Brief, Json};

use crate::{
    Definition, Transcript,
    definition::{Command, Condition},
    instructions,
    template::{Text, Variable, fill_and_merge, plain},
};

/// The share of the input limit at which a CLI should compact. The rest is room for one more tool
/// result, and for the request that asks for the summary.
const COMPACT_AT_PERCENT: u64 = 70;

/// The attempt that an agent runs in. Every path is absolute, as the job sees it.
#[derive(Clone, Copy, Debug)]
pub struct Setting<'a> {
    pub brief: &'a Brief,
    /// In the folder that holds the inputs.
    pub brief_path: &'a Path,
    /// Sekisho's own.
    pub executable: &'a Path,
    pub home: &'a Path,
    pub workdir: &'a Path,
    pub workdir_writable: bool,
    /// The gate's base URLs and stand-in keys. Those of the brief's API must be among them.
    pub gate_env: &'a [(String, String)],
    pub input_limit: u64,
    pub output_limit: u64,
    pub arguments: &'a [String],
    pub auto_review: bool,
    /// The gate shows the provider a subscription login, and not a key.
    pub login: bool,
}

/// One run of the CLI.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub argv: Vec<String>,
    /// In addition to what every job is given.
    pub env: Vec<(String, String)>,
    /// Relative to the home folder. By a repair turn the job has had that folder to itself, so
    /// whoever writes these must follow no link out of it.
    pub files: Vec<(PathBuf, String)>,
    pub stdin: String,
    /// In place of the working folder.
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    #[error("this agent cannot speak the API of the provider `{0}`: choose another model or agent")]
    Api(String),
    #[error("this agent has no reviewer: remove `auto_review`")]
    AutoReview,
    #[error("the gate supplied no `{0}`")]
    Gate(&'static str),
    #[error("the agent's file `{}` cannot be written as TOML: {cause}", path.display())]
    Toml { path: PathBuf, cause: toml::ser::Error },
}

impl Definition {
    pub fn first_turn(&self, setting: &Setting) -> Result<Turn, TurnError> {
        let prompt = instructions::task(setting);
        self.turn(&[], self.stdin.as_ref(), &Values::new(setting, prompt)?)
    }

    /// Continues the conversation in `transcript` where it can, and otherwise starts afresh.
    pub fn repair_turn(
        &self,
        setting: &Setting,
        transcript: &Transcript,
        violations: &[String],
    ) -> Result<Turn, TurnError> {
        let session = transcript.session();
        let resume = self.resume.as_ref().filter(|resume| {
            session.is_some() || !resume.args.iter().any(|word| word.uses(Variable::Session))
        });
        let (more_args, stdin, prompt) = match resume {
            Some(resume) => (&resume.args[..], &resume.stdin, instructions::repair(violations)),
            None => {
                let prompt = instructions::restart(setting, transcript.final_message(), violations);
                (&[][..], &self.stdin, prompt)
            }
        };
        let values = Values { violations, session, ..Values::new(setting, prompt)? };
        self.turn(more_args, stdin.as_ref(), &values)
    }

    fn turn(
        &self,
        more_args: &[Text],
        stdin: Option<&Text>,
        values: &Values,
    ) -> Result<Turn, TurnError> {
        let setting = values.setting;
        if !self.speaks(setting.brief.api) {
            return Err(TurnError::Api(setting.brief.provider.clone()));
        }
        if setting.auto_review && !self.supports_auto_review() {
            return Err(TurnError::AutoReview);
        }
        let value_of = |variable: &Variable| values.get(*variable);
        let variants = || self.variants.iter().filter(|variant| variant.when.holds(setting));

        let setups = variants().filter_map(|variant| variant.setup.as_deref());
        let more_args = more_args.iter().map(|word| word.fill(value_of));
        let argv =
            setups.flat_map(run_first).chain(self.command.fill(values)).chain(more_args).collect();
        let env = self.env.iter().chain(variants().flat_map(|variant| &variant.env));
        let env = fill_and_merge(env, &value_of)
            .into_iter()
            .map(|(name, value)| (name.clone(), plain(value)))
            .collect();
        let files = self.files.iter().chain(variants().flat_map(|variant| &variant.files));
        let files = fill_and_merge(files, &value_of)
            .into_iter()
            .map(|(path, value)| Ok((path.0.clone(), file_text(&path.0, value)?)))
            .collect::<Result<_, _>>()?;
        let cwd = variants().filter_map(|variant| variant.cwd.as_ref()).next_back();
        Ok(Turn {
            argv,
            env,
            files,
            stdin: stdin.map_or_else(|| values.prompt.clone(), |text| text.fill(value_of)),
            cwd: cwd.map(|text| setting.workdir.join(text.fill(value_of))),
        })
    }
}

impl Command {
    /// The job's `agent_args` go where `${{ args }}` stands, or else at the end.
    fn fill(&self, values: &Values) -> Vec<String> {
        let is_arguments = |word: &Text| word.alone() == Some(&Variable::Args);
        let mut argv = Vec::new();
        for word in &self.0 {
            if is_arguments(word) {
                argv.extend_from_slice(values.setting.arguments);
            } else {
                argv.push(word.fill(|variable| values.get(*variable)));
            }
        }
        if !self.0.iter().any(is_arguments) {
            argv.extend_from_slice(values.setting.arguments);
        }
        argv
    }
}

impl Condition {
    fn holds(&self, setting: &Setting) -> bool {
        self.api.is_none_or(|api| api == setting.brief.api)
            && self.provider.as_ref().is_none_or(|provider| *provider == setting.brief.provider)
            && self.auto_review.is_none_or(|on| on == setting.auto_review)
            && self.workdir_writable.is_none_or(|on| on == setting.workdir_writable)
            && self.login.is_none_or(|on| on == setting.login)
            && self.delegates.is_none_or(|on| on != setting.brief.delegates.is_empty())
    }
}

/// The words that run `script`, then the words after them. The script is kept away from the
/// prompt on standard input and from the transcript on standard output.
fn run_first(script: &str) -> [String; 4] {
    let script = format!("{{\n{script}\n}} </dev/null >&2 && exec \"$@\"");
    ["/bin/sh".into(), "-c".into(), script, "setup".into()]
}

fn file_text(path: &Path, value: Json) -> Result<String, TurnError> {
    if value.is_string() || path.extension().is_none_or(|extension| extension != "toml") {
        return Ok(plain(value));
    }
    toml::to_string(&value).map_err(|cause| TurnError::Toml { path: path.to_owned(), cause })
}

/// What the placeholders stand for in one turn.
struct Values<'a> {
    setting: &'a Setting<'a>,
    prompt: String,
    base_url: &'a str,
    api_key: &'a str,
    violations: &'a [String],
    session: Option<&'a str>,
}

impl<'a> Values<'a> {
    fn new(setting: &'a Setting, prompt: String) -> Result<Self, TurnError> {
        let api = setting.brief.api;
        let from_gate = |wanted| {
            let entry = setting.gate_env.iter().find(|(name, _)| name == wanted);
            entry.map(|(_, value)| value.as_str()).ok_or(TurnError::Gate(wanted))
        };
        let (base_url, api_key) = (from_gate(api.url_variable())?, from_gate(api.key_variable())?);
        Ok(Self { setting, prompt, base_url, api_key, violations: &[], session: None })
    }

    fn get(&self, variable: Variable) -> Json {
        let setting = self.setting;
        let path = |path: &Path| path.to_string_lossy().into();
        let compact_at = setting.input_limit.saturating_mul(COMPACT_AT_PERCENT) / 100;
        match variable {
            Variable::Prompt => self.prompt.as_str().into(),
            Variable::Violations => self.violations.join("\n").into(),
            Variable::Model => setting.brief.model.as_str().into(),
            Variable::BaseUrl => self.base_url.into(),
            Variable::ApiKey => self.api_key.into(),
            Variable::Staging => path(&setting.brief.staging),
            Variable::Inputs => setting.brief_path.parent().map_or(Json::Null, path),
            Variable::Workdir => path(setting.workdir),
            Variable::Home => path(setting.home),
            Variable::InputLimit => setting.input_limit.into(),
            Variable::OutputLimit => setting.output_limit.into(),
            Variable::ContextLimit => {
                setting.input_limit.saturating_add(setting.output_limit).into()
            }
            Variable::CompactAt => compact_at.into(),
            Variable::CompactShareOf(whole) => (compact_at as f64 / f64::from(whole.get())).into(),
            Variable::Args => setting.arguments.into(),
            Variable::Session => self.session.into(),
            Variable::Brief => path(setting.brief_path),
            Variable::Sekisho => path(setting.executable),
        }
    }
}
