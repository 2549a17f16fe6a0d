//! The tools of MCP servers, which run as the agent's children and so inside its sandbox.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequestParams, ContentBlock, JsonObject, Tool},
    service::RunningService,
};
use sekisho_protocol::McpServer;
use serde_json::json;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use super::{Definition, Excerpt, Output, tool_name};
use crate::wire::{Media, Part};

const START_WITHIN: Duration = Duration::from_secs(60);
const ANSWER_WITHIN: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Servers {
    running: Vec<(RunningService<RoleClient, ()>, Child)>,
    /// From the name that the model sees to the server's index and its own name for the tool.
    tools: BTreeMap<String, (usize, String)>,
}

impl Servers {
    pub(super) async fn start(
        &mut self,
        name: &str,
        server: &McpServer,
    ) -> Result<Vec<Definition>, String> {
        let (program, arguments) = server.command.split_first().ok_or("its `command` is empty")?;
        let mut child = Command::new(program)
            .args(arguments)
            .envs(&server.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
        let greeting = timeout(START_WITHIN, async {
            let client = ().serve(pipes).await.map_err(|error| error.to_string())?;
            let tools = client.list_all_tools().await.map_err(|error| error.to_string())?;
            Ok::<_, String>((client, tools))
        });
        let (client, tools) =
            greeting.await.map_err(|_| format!("no answer in {START_WITHIN:?}"))??;

        let index = self.running.len();
        self.running.push((client, child));
        Ok(tools.iter().map(|tool| self.define(name, index, tool)).collect())
    }

    fn define(&mut self, server: &str, index: usize, tool: &Tool) -> Definition {
        let full = format!("{server}__{}", tool.name);
        let name = tool_name(&full, |name| self.tools.contains_key(name));
        self.tools.insert(name.clone(), (index, tool.name.to_string()));
        let mut parameters = JsonObject::clone(&tool.input_schema);
        parameters.shift_remove("$schema");
        parameters.entry("properties").or_insert(json!({}));
        let description = tool.description.as_deref().unwrap_or(&full).to_owned();
        Definition { name, description, parameters: parameters.into() }
    }

    pub(super) async fn call(
        &self,
        name: &str,
        arguments: Option<JsonObject>,
        media: &mut Vec<Part>,
    ) -> Output {
        let (index, tool) = self.tools.get(name).ok_or("No server has this tool.")?;
        let (client, _) = &self.running[*index];
        let request =
            CallToolRequestParams::new(tool.clone()).with_arguments(arguments.unwrap_or_default());
        let result = timeout(ANSWER_WITHIN, client.call_tool(request))
            .await
            .map_err(|_| format!("No answer in {ANSWER_WITHIN:?}."))?
            .map_err(|error| error.to_string())?;

        let mut texts = Vec::new();
        for block in result.content {
            texts.push(match block {
                ContentBlock::Text(block) => block.text,
                ContentBlock::Image(image) => {
                    media.push(Part::Media(Media {
                        name: tool.clone(),
                        mime: image.mime_type,
                        base64: image.data,
                    }));
                    "An image is attached to the next message.".to_owned()
                }
                other => json!(other).to_string(),
            });
        }
        if texts.is_empty() {
            texts.push(json!(result.structured_content).to_string());
        }
        let mut excerpt = Excerpt::default();
        excerpt.push(texts.join("\n").as_bytes());
        if result.is_error == Some(true) {
            Err(excerpt.into_text())
        } else {
            Ok(excerpt.into_text())
        }
    }
}
