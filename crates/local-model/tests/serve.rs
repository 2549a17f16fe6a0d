//! The router, on a model with random weights and one token for each byte. Such a model knows
//! nothing, so whatever order there is in its replies comes from the code under test.

use std::{collections::HashMap, fs, path::Path, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    response::Response,
};
use candle_core::{Device, Tensor};
use futures_util::StreamExt;
use sekisho_local_model::{LocalModel, router};
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tower_service::Service;

const WIDTH: usize = 32;
const END: &str = "<|end|>";

fn write_model(folder: &Path, overrides: &Json) {
    let mut config = json!({
        "model_type": "llama", "vocab_size": 257, "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": 200, "rms_norm_eps": 1e-5, "tie_word_embeddings": true,
    });
    config.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    let mut bytes = Vec::from_iter(ByteLevel::alphabet());
    bytes.sort_unstable();
    let byte_level =
        json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false });
    let tokenizer = json!({
        "added_tokens": [{
            "id": 256, "content": END, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": { "type": "BPE", "vocab": Json::from_iter(bytes.into_iter().zip(0..)), "merges": [] },
    });
    let template = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}";
    let settings = json!({ "eos_token": END, "chat_template": template });
    for (name, json) in
        [("config", config), ("tokenizer", tokenizer), ("tokenizer_config", settings)]
    {
        fs::write(folder.join(format!("{name}.json")), json.to_string()).unwrap();
    }

    let (square, half, row): (&[_], &[_], &[_]) = (&[WIDTH, WIDTH], &[WIDTH / 2, WIDTH], &[WIDTH]);
    let shapes = [
        ("embed_tokens", &[257, WIDTH][..]),
        ("norm", row),
        ("layers.0.input_layernorm", row),
        ("layers.0.post_attention_layernorm", row),
        ("layers.0.self_attn.q_proj", square),
        ("layers.0.self_attn.k_proj", half),
        ("layers.0.self_attn.v_proj", half),
        ("layers.0.self_attn.o_proj", square),
        ("layers.0.mlp.gate_proj", square),
        ("layers.0.mlp.up_proj", square),
        ("layers.0.mlp.down_proj", square),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let tensors = HashMap::from(shapes.map(|(name, shape)| {
        let values = (0..shape.iter().product()).map(|_: usize| random.f32() - 0.5).collect();
        (format!("model.{name}.weight"), Tensor::from_vec(values, shape, &Device::Cpu).unwrap())
    }));
    candle_core::safetensors::save(&tensors, folder.join("model.safetensors")).unwrap();
}

fn load(overrides: Json) -> Result<LocalModel, String> {
    let folder = TempDir::new().unwrap();
    write_model(folder.path(), &overrides);
    LocalModel::load("./", folder.path()).map_err(|error| error.to_string())
}

fn serve(overrides: Json) -> Router {
    router(vec![("tiny".to_owned(), load(overrides).unwrap())])
}

async fn post(server: &Router, text: &str, mut body: Json) -> Response {
    body["model"] = "tiny".into();
    body["messages"] = json!([{ "role": "user", "content": text }]);
    let request = Request::post("/v1/chat/completions").body(Body::from(body.to_string()));
    server.clone().call(request.unwrap()).await.unwrap()
}

async fn text_of(response: Response) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}

async fn ask(server: &Router, text: &str, body: Json) -> Json {
    serde_json::from_str(&text_of(post(server, text, body).await).await).unwrap()
}

fn format(schema: Json) -> Json {
    json!({ "type": "json_schema", "json_schema": { "name": "test", "schema": schema } })
}

#[tokio::test]
async fn every_reply_fits_the_schema() {
    let server = serve(json!({}));
    let format = format(json!({
        "type": "object",
        "properties": {
            "city": { "enum": ["東京", "Oslo"] },
            "count": { "type": "integer", "minimum": 3, "maximum": 40 },
        },
        "required": ["city", "count"],
        "additionalProperties": false,
    }));
    let mut cities = Vec::new();
    for seed in 0..12 {
        let body = json!({ "response_format": format, "temperature": 2, "seed": seed });
        let choice = &ask(&server, "hello", body).await["choices"][0];
        let value: Json =
            serde_json::from_str(choice["message"]["content"].as_str().unwrap()).unwrap();

        assert_eq!(choice["finish_reason"], "stop");
        assert!((3..=40).contains(&value["count"].as_u64().unwrap()), "{value}");
        cities.push(value["city"].as_str().unwrap().to_owned());
    }
    cities.sort();
    cities.dedup();
    assert_eq!(cities, ["Oslo", "東京"]);
}

#[tokio::test]
async fn a_stream_has_whole_characters_and_the_true_usage() {
    let body = json!({
        "response_format": format(json!({ "const": "関所" })),
        "stream": true,
        "stream_options": { "include_usage": true },
    });

    let stream = text_of(post(&serve(json!({})), "hello", body).await).await;

    let data = stream.strip_suffix("data: [DONE]\n\n").unwrap().lines();
    let chunks: Vec<Json> =
        data.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
    let deltas = chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str());
    assert_eq!(deltas.collect::<Vec<_>>(), ["", "\"", "関", "所", "\""]);
    let [.., end, usage] = chunks.as_slice() else { panic!("{stream}") };
    assert_eq!(end["choices"][0]["finish_reason"], "stop");
    assert_eq!(
        usage["usage"],
        json!({ "prompt_tokens": 6, "completion_tokens": 8, "total_tokens": 14 })
    );
}

#[tokio::test]
async fn a_reply_that_meets_its_cap_or_the_window_says_so() {
    let server = serve(json!({}));
    let long = format(json!({ "const": "x".repeat(50) }));
    for (prompt, cap, tokens) in [(1, json!(7), 7), (189, Json::Null, 10)] {
        let body = json!({ "response_format": long, "max_tokens": cap });
        let reply = ask(&server, &"a".repeat(prompt), body).await;

        assert_eq!(reply["choices"][0]["finish_reason"], "length");
        assert_eq!(reply["usage"]["completion_tokens"], tokens);
    }
}

#[tokio::test]
async fn a_reply_that_goes_round_in_a_circle_is_cut_off() {
    let server = serve(json!({ "max_position_embeddings": 2_000 }));
    let circle = format(json!({ "type": "string", "pattern": "^(again ){300}$" }));

    let reply = ask(&server, "a", json!({ "response_format": circle })).await;

    assert_eq!(reply["choices"][0]["finish_reason"], "length");
    assert_eq!(reply["usage"]["completion_tokens"], 257);
}

#[tokio::test]
async fn what_cannot_be_done_is_an_error_in_the_native_shape() {
    let server = serve(json!({}));
    let long_word = "語".repeat(50);
    for (prompt, body, code) in [
        (199, json!({}), "context_length_exceeded"),
        (1, json!({ "tools": [{ "type": "function" }] }), "unsupported_parameter"),
        (1, json!({ "stop": ["\n"] }), "unsupported_parameter"),
        (1, json!({ "max_tokens": "many" }), "invalid_json"),
        (
            1,
            json!({ "response_format": format(json!({ "$ref": "#/nowhere" })) }),
            "invalid_json_schema",
        ),
        (
            1,
            json!({ "response_format": format(json!({ "minimum": [long_word] })) }),
            "invalid_json_schema",
        ),
    ] {
        let response = post(&server, &"a".repeat(prompt), body).await;

        assert_eq!(response.status(), 400);
        let error: Json = serde_json::from_str(&text_of(response).await).unwrap();
        assert_eq!(error["error"]["code"], code, "{error}");
    }
}

#[tokio::test]
async fn a_control_token_in_a_message_stays_text() {
    let reply = ask(&serve(json!({})), END, json!({ "max_tokens": 1 })).await;

    assert_eq!(reply["usage"]["prompt_tokens"], END.len() + 1);
}

#[tokio::test]
async fn a_client_that_hangs_up_frees_the_model() {
    let server = serve(json!({ "max_position_embeddings": 10_000_000 }));
    let endless = format(json!({ "type": "string", "minLength": 5_000_000 }));
    let body = json!({ "response_format": endless, "stream": true, "temperature": 2, "seed": 1 });
    let response = post(&server, "a", body).await;
    assert_eq!(response.into_body().into_data_stream().take(3).count().await, 3);

    let next = ask(&server, "a", json!({ "max_tokens": 1 }));

    let reply = tokio::time::timeout(Duration::from_secs(60), next).await.expect("a free model");
    assert_eq!(reply["usage"]["completion_tokens"], 1);
}

#[test]
fn a_model_that_cannot_run_is_refused_with_the_cause() {
    for (overrides, cause) in [
        (json!({ "model_type": "gpt2" }), "`model_type: \"gpt2\"`"),
        (json!({ "rope_scaling": { "factor": 8 } }), "`rope_scaling: {\"factor\":8}`"),
        (json!({ "num_attention_heads": 0 }), "attention heads"),
        (json!({ "num_hidden_layers": 2 }), "model.layers.1.input_layernorm is missing"),
        (json!({ "intermediate_size": 64 }), "has the shape [32, 32], not [64, 32]"),
    ] {
        let error = load(overrides).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(load(json!({})).unwrap().context_tokens(), 200);
}
