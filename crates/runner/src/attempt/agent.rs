//! An agent's turns. How its program is started and read is data, in its definition.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use sekisho_agent_cli::{Setting, Transcript};
use sekisho_protocol::{Brief, BriefDelegate, BriefInput, code};
use sekisho_sandbox::{Folder, Level};
use sekisho_workflow::{Agent, Delegate, Workspace};
use serde_json::json;

use super::{
    Attempt, Stop,
    launch::{Invocation, Stdin},
    stage::{self, Staged},
};
use crate::{Error, error::Context, files::unless_absent};

const BRIEF_FILE: &str = ".brief.json";

pub(super) struct Conversation<'a> {
    agent: &'a Agent,
    brief: Brief,
    gate_env: Vec<(String, String)>,
    input_limit: u64,
    output_limit: u64,
}

impl<'a> Conversation<'a> {
    pub(super) fn begin(
        attempt: &mut Attempt,
        agent: &'a Agent,
        inputs: &[Staged],
        gate_env: Vec<(String, String)>,
    ) -> Result<Self, Error> {
        let (model, folder) = (&agent.model, attempt.cell.folder(Folder::Inputs));
        let unknown = || sekisho_gate::ProviderError::Unknown(model.provider.clone());
        let (api, session) = attempt
            .services
            .gate
            .api(&model.provider)
            .zip(attempt.session.as_ref())
            .ok_or_else(unknown)?;
        let input = |input: &Staged| BriefInput {
            name: input.name.to_owned(),
            path: folder.inside.join(&input.whole),
            required: input.required,
        };
        let delegate = |delegate: &Delegate| {
            let callee = &attempt.launch.job.plan().jobs[delegate.job];
            let request = callee.on_demand.as_ref().and_then(|it| it.request.as_ref());
            BriefDelegate {
                name: callee.name.clone(),
                description: callee.description.clone(),
                request_schema: request.map(|schema| schema.json().clone()),
                max_calls: delegate.max_calls,
            }
        };
        let brief = Brief {
            prompt: attempt.launch.task.prompt.clone().unwrap_or_default(),
            inputs: inputs.iter().map(input).collect(),
            result_schema: attempt.job.reply.schema.as_ref().map(|schema| schema.json().clone()),
            files: attempt.job.reply.files.iter().map(ToString::to_string).collect(),
            staging: attempt.cell.folder(Folder::Staging).inside,
            provider: model.provider.clone(),
            api,
            model: model.name.clone(),
            tools: agent.tools.clone(),
            delegates: attempt.job.delegates.iter().map(delegate).collect(),
        };
        stage::write(attempt.cell.inputs(), BRIEF_FILE, json!(brief).to_string())?;
        Ok(Self {
            agent,
            brief,
            gate_env,
            input_limit: session.input_limit(model),
            output_limit: session.output_cap(model),
        })
    }

    /// The first turn or, after one, a turn that asks for `violations` to be mended.
    pub(super) fn next_turn(
        &self,
        attempt: &mut Attempt,
        violations: &[String],
    ) -> Result<Invocation, Stop> {
        if self.agent.auto_review && attempt.services.sandbox.level() == Level::Reduced {
            // It would run on, exit 0 and be paid for, with every command failing.
            let reason = "`auto_review` needs the `full` sandbox, inside which the agent can \
                          start its own: see `sekisho doctor`";
            return Err(code::SANDBOX_UNAVAILABLE.because(reason).into());
        }
        let (program, home) = (&self.agent.program, attempt.cell.folder(Folder::Home));
        let setting = Setting {
            brief: &self.brief,
            brief_path: &attempt.cell.folder(Folder::Inputs).inside.join(BRIEF_FILE),
            executable: attempt.cell.executable(),
            home: &home.inside,
            workdir: &attempt.cwd,
            workdir_writable: !matches!(attempt.job.process.workspace, Workspace::ReadOnly),
            gate_env: &self.gate_env,
            input_limit: self.input_limit,
            output_limit: self.output_limit,
            arguments: &self.agent.arguments,
            auto_review: self.agent.auto_review,
            login: attempt.has_login,
        };
        let turn = match attempt.output.transcript.replace(Transcript::new(program.clone())) {
            Some(earlier) => program.repair_turn(&setting, &earlier, violations),
            None => program.first_turn(&setting),
        };
        let turn = turn.map_err(|error| code::COMMAND_NOT_FOUND.because(error.to_string()))?;
        write_settings(&home.outside, &turn.files)?;
        Ok(Invocation {
            argv: turn.argv,
            env: turn.env,
            cwd: turn.cwd,
            stdin: Stdin::Text(turn.stdin),
        })
    }
}

/// By a repair turn the job has had its home to itself, so nothing there is followed or opened.
fn write_settings(home: &Path, files: &[(PathBuf, String)]) -> Result<(), Error> {
    let folder = Dir::open_ambient_dir(home, ambient_authority()).on("open", home)?;
    for (path, text) in files {
        let write = || {
            folder.create_dir_all(path.parent().unwrap_or(Path::new("")))?;
            unless_absent(folder.remove_file(path))?;
            let mut file =
                folder.open_with(path, OpenOptions::new().write(true).create_new(true))?;
            file.write_all(text.as_bytes())
        };
        write().on("write the agent's", path)?;
    }
    Ok(())
}
