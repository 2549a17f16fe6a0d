//! Input that a provider adds to what the body shows.

/// Displays as a sentence without its full stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmeasured {
    #[error("the request has the server tool {0:?}, whose results are added on the server")]
    ServerTool(String),
    #[error("this model searches on the server, and adds what it finds to the input")]
    SearchingModel,
    #[error("the request names an uploaded file by its id, so its content is not in the body")]
    FileId,
    #[error("the request names a file by its URL, so its content is not in the body")]
    Url,
    #[error("the request names {0} stored on the server, whose content is not in the body")]
    Stored(&'static str),
    #[error(
        "the server compacts this conversation, so the body does not show what the model reads"
    )]
    Compaction,
    #[error(
        "the request's reasoning mode makes several passes on the server, each with its own input"
    )]
    SeveralPasses,
    #[error("a part of the request repeats a key, or has too many values or too large a number")]
    Unreadable,
}

impl Unmeasured {
    pub(crate) fn server_tool(name: &str) -> Self {
        Self::ServerTool(name.chars().take(64).collect())
    }
}
