use sekisho_estimate::Unmeasured::{self, *};
use sekisho_estimate::Wire::{Anthropic, Chat, Gemini, Responses};
use serde_json::json;

use crate::{ask, estimate, part};

#[test]
fn input_that_is_not_in_the_body_is_named() {
    let tool = |name: &str| ServerTool(name.into());
    let url = "https://example.com/a";
    let cases: [(_, _, Unmeasured); 25] = [
        (Chat, part(Chat, json!({ "type": "image_url", "image_url": { "url": url } })), Url),
        (Chat, part(Chat, json!({ "type": "file", "file": { "file_id": "f" } })), FileId),
        (Chat, json!({ "web_search_options": {} }), tool("web_search")),
        (Chat, json!({ "plugins": [{ "id": "web" }] }), tool("web")),
        (Responses, json!({ "tools": [{ "type": "never_heard_of" }] }), tool("never_heard_of")),
        (
            Responses,
            json!({ "input": [{ "type": "additional_tools", "tools": [{ "type": "mcp" }] }] }),
            tool("mcp"),
        ),
        (Responses, json!({ "conversation": "c" }), Stored("a conversation")),
        (Responses, json!({ "prompt": { "id": "p" } }), Stored("a prompt")),
        (Responses, json!({ "input": [{ "id": "m" }] }), Stored("an item")),
        (
            Responses,
            json!({ "input": [{ "type": "reasoning", "id": "r", "summary": [] }] }),
            Stored("reasoning"),
        ),
        (
            Responses,
            json!({ "input": [{ "type": "compaction", "encrypted_content": "x" }] }),
            Compaction,
        ),
        (Responses, json!({ "reasoning": { "mode": "pro" } }), SeveralPasses),
        (Responses, part(Responses, json!({ "type": "input_file", "file_url": url })), Url),
        (Responses, part(Responses, json!({ "type": "input_image", "file_id": "f" })), FileId),
        (
            Anthropic,
            json!({ "tools": [{ "type": "web_fetch_20260209" }] }),
            tool("web_fetch_20260209"),
        ),
        (Anthropic, json!({ "mcp_servers": [{ "url": url }] }), tool("mcp")),
        (
            Anthropic,
            json!({ "context_management": { "edits": [{ "type": "compact_20260112" }] } }),
            Compaction,
        ),
        (
            Anthropic,
            part(
                Anthropic,
                json!({ "type": "tool_result", "content": [{ "type": "image", "source": { "type": "file" } }] }),
            ),
            FileId,
        ),
        (Gemini, json!({ "tools": { "google_search": {} } }), tool("google_search")),
        (Anthropic, json!({ "thread": { "type": "continue" } }), Stored("a thread")),
        (Anthropic, json!({ "resumption": { "token": "t" } }), Stored("an unfinished reply")),
        (
            Anthropic,
            part(
                Anthropic,
                json!({ "type": "tool_addition", "tool": { "definition": { "type": "mcp_toolset" } } }),
            ),
            tool("mcp_toolset"),
        ),
        (Gemini, json!({ "continuationToken": "t" }), Stored("an unfinished reply")),
        (Gemini, json!({ "cached_content": "c" }), Stored("cached content")),
        (Gemini, part(Gemini, json!({ "fileData": { "fileUri": url } })), Url),
    ];
    for (wire, body, expected) in cases {
        assert_eq!(estimate(wire, "m", &body).unmeasured, Some(expected), "{body}");
    }
    for model in ["gpt-4o-search-preview", "openai/gpt-5:online", "perplexity/sonar-pro"] {
        assert_eq!(estimate(Chat, model, &ask(Chat, "Go")).unmeasured, Some(SearchingModel));
    }
}

#[test]
fn what_the_client_runs_or_leaves_empty_is_measured() {
    for (wire, body) in [
        (Responses, json!({ "previous_response_id": "r", "conversation": null })),
        (
            Responses,
            json!({ "tools": [{ "type": "local_shell" }, { "type": "tool_search", "execution": "client" }] }),
        ),
        (Anthropic, json!({ "tools": [{ "type": "bash_20250124" }], "mcp_servers": [] })),
        (
            Anthropic,
            json!({ "context_management": { "edits": [{ "type": "clear_thinking_20251015" }] } }),
        ),
        (Gemini, json!({ "tools": [{ "functionDeclarations": [], "codeExecution": null }] })),
    ] {
        assert_eq!(estimate(wire, "m", &body).unmeasured, None, "{body}");
    }
}
