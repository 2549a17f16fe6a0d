//! Between text and tokens: the chat template, the tokenizer, and the grammar of a JSON schema.

use std::{fs, sync::Arc};

use llguidance::{
    Matcher, ParserFactory, StopController,
    api::TopLevelGrammar,
    token_bytes_from_tokenizer_json,
    toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie},
};
use minijinja::{Environment, ErrorKind, context, syntax::SyntaxConfig, value::Serde};
use serde_json::{Value as Json, json};
use tokenizers::Tokenizer;

use crate::{
    LoadError,
    llama::Config,
    source::{Source, read_json},
};

/// A noncharacter, put where the tokenizer must not join what stands on either side.
const SEAM: &str = "\u{fdd0}";

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    /// Such as `<|im_end|>`.
    control_tokens: Vec<String>,
    template: Environment<'static>,
    grammars: ParserFactory,
}

impl Vocabulary {
    pub(crate) fn load(source: &Source, config: &Config) -> Result<Self, LoadError> {
        let settings_path = source.file(&["tokenizer_config.json"])?;
        let settings: Json = read_json(&settings_path)?;
        let template = match settings["chat_template"].as_str() {
            Some(template) => template.to_owned(),
            None => {
                let path = source.file(&["chat_template.jinja"])?;
                fs::read_to_string(&path).map_err(LoadError::file(&path))?
            }
        };
        let template = compile(template, &settings).map_err(LoadError::file(&settings_path))?;

        let path = source.file(&["tokenizer.json"])?;
        let mut tokenizer = Tokenizer::from_file(&path).map_err(LoadError::file(&path))?;
        // Some files ask for these, and a prompt must be neither cut nor padded.
        tokenizer.with_padding(None).with_truncation(None).map_err(LoadError::file(&path))?;
        let mut words =
            token_bytes_from_tokenizer_json(&read_json(&path)?).map_err(LoadError::file(&path))?;
        words.resize(config.vocab_size, Vec::new());

        let listed = config.eos_token_id.iter().flat_map(|ids| match ids {
            Json::Array(ids) => ids.as_slice(),
            id => std::slice::from_ref(id),
        });
        let ends: Vec<u32> = named_token(&settings, "eos_token")
            .and_then(|name| tokenizer.token_to_id(name))
            .into_iter()
            .chain(listed.filter_map(|id| id.as_u64()?.try_into().ok()))
            .filter(|&id| (id as usize) < words.len())
            .collect();
        let (Some(&end), Ok(size)) = (ends.first(), words.len().try_into()) else {
            return Err(LoadError::file(&settings_path)("no token ends a reply (`eos_token`)"));
        };
        let trie = TokTrie::from(&TokRxInfo::new(size, end), &words).with_eos_tokens(&ends);
        let words: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut grammars = ParserFactory::new_simple(&words).map_err(LoadError::file(&path))?;
        grammars.quiet();

        let added = tokenizer.get_added_tokens_decoder().into_values();
        let control_tokens = added.filter(|it| it.special).map(|it| it.content).collect();
        Ok(Self { tokenizer, control_tokens, template, grammars })
    }

    /// The tokens that ask for the next turn after `messages`, each a role and its text.
    pub(crate) fn prompt(&self, messages: &[(&str, String)]) -> Result<Vec<u32>, String> {
        let messages: Vec<_> = (messages.iter())
            .map(|(role, text)| json!({ "role": role, "content": self.as_plain_text(text) }))
            .collect();
        let values = context! { messages => Serde(&messages), add_generation_prompt => true };
        let prompt = (self.template.get_template("chat").and_then(|chat| chat.render(values)))
            .map_err(|error| format!("the model's chat template rejects the messages: {error}"))?;
        let mut tokens = Vec::new();
        for piece in prompt.split(SEAM) {
            let encoded = self.tokenizer.encode_fast(piece, false).map_err(|it| it.to_string())?;
            tokens.extend(encoded.get_ids());
        }
        Ok(tokens)
    }

    /// Keeps a message that spells a control token from ending its own turn.
    fn as_plain_text(&self, text: &str) -> String {
        self.control_tokens.iter().fold(text.to_owned(), |text, token| {
            let (first, rest) = token.split_at(token.ceil_char_boundary(1));
            text.replace(token, &format!("{first}{SEAM}{rest}"))
        })
    }

    pub(crate) fn grammar(&self, schema: &Json) -> Result<Matcher, String> {
        // llguidance can panic while it describes a malformed schema.
        jsonschema::draft202012::meta::validate(schema).map_err(|error| error.to_string())?;
        let mut schema = if schema.is_object() { schema.clone() } else { json!({}) };
        // Given free white space, a small model can write it for ever. Keywords that no grammar
        // can express, such as `uniqueItems`, are left to the client's own validation.
        schema["x-guidance"] = json!({
            "whitespace_flexible": false,
            "item_separator": ", ",
            "key_separator": ": ",
            "lenient": true,
        });
        let parser = self.grammars.create_parser(TopLevelGrammar::from_json_schema(schema));
        let matcher = Matcher::new(parser);
        matcher.get_error().map_or(Ok(matcher), Err)
    }

    /// Turns tokens into whole characters, until one ends the reply.
    pub(crate) fn decoder(&self) -> Result<StopController, String> {
        let words = self.grammars.tok_env();
        let ends = words.tok_trie().eos_tokens().to_vec();
        StopController::new(words.clone(), ends, None, Vec::new()).map_err(|it| it.to_string())
    }
}

/// Sets a template up as Transformers does.
fn compile(template: String, settings: &Json) -> Result<Environment<'static>, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| {
        Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    for name in ["bos_token", "eos_token"] {
        jinja.add_global(name, named_token(settings, name).unwrap_or_default().to_owned());
    }
    jinja.add_template_owned("chat", template)?;
    Ok(jinja)
}

fn named_token<'a>(settings: &'a Json, name: &str) -> Option<&'a str> {
    settings[name].as_str().or(settings[name]["content"].as_str())
}
