//! The Llama network, on the CPU, with its matrices quantised to eight bits as they load.
//!
//! candle-transformers has one too, but it reads a prompt a fifth as fast (see [`Matrix::apply`]).

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use candle_core::{
    DType, Device, Module, Result, Tensor, bail,
    quantized::{GgmlDType, QMatMul, QTensor},
    safetensors::BufferedSafetensors,
};
use candle_nn::{RmsNorm, kv_cache::KvCache, ops::softmax_last_dim, rotary_emb::rope};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::{LoadError, source::read_json};

const CPU: &Device = &Device::Cpu;
/// From this many tokens on, expanding a matrix costs less than the faster product saves.
const EXPAND_FROM_TOKENS: usize = 16;
const CACHE_GROWS_BY_TOKENS: usize = 1024;

#[derive(Deserialize)]
pub(crate) struct Config {
    pub(crate) vocab_size: usize,
    pub(crate) eos_token_id: Option<Json>,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    rope_theta: Option<f32>,
    /// Where Transformers 5 keeps `rope_theta`.
    rope_parameters: Option<RopeParameters>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
struct RopeParameters {
    rope_theta: f32,
}

impl Config {
    pub(crate) fn read(path: &Path) -> std::result::Result<Self, LoadError> {
        let config: Json = read_json(path)?;
        // Any other value would run, and give nonsense.
        let supported = [
            ("model_type", json!("llama")),
            ("hidden_act", json!("silu")),
            ("attention_bias", json!(false)),
            ("mlp_bias", json!(false)),
            ("rope_scaling", Json::Null),
            ("rope_parameters/rope_type", json!("default")),
            ("quantization_config", Json::Null),
        ];
        for (key, expected) in supported {
            if let Some(found) = config.pointer(&format!("/{key}")).filter(|it| **it != expected) {
                return Err(LoadError::Unsupported(format!("`{key}: {found}`")));
            }
        }
        let config: Self = serde_json::from_value(config).map_err(LoadError::file(path))?;
        let heads = config.num_attention_heads;
        if heads == 0 || !heads.is_multiple_of(config.key_heads()) || config.head_size() == 0 {
            return Err(LoadError::file(path)(
                "its numbers of attention heads do not fit together",
            ));
        }
        Ok(config)
    }

    fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    fn rope_theta(&self) -> f32 {
        let nested = self.rope_parameters.as_ref().map(|rope| rope.rope_theta);
        nested.or(self.rope_theta).unwrap_or(10_000.0)
    }
}

#[derive(Clone)]
struct Matrix(QMatMul);

impl Matrix {
    /// One token is bound by memory, where eight bits win; a prompt by arithmetic, where f32 does.
    fn apply(&self, rows: &Tensor) -> Result<Tensor> {
        match &self.0 {
            QMatMul::QTensor(weights) if rows.dim(0)? >= EXPAND_FROM_TOKENS => {
                rows.matmul(&weights.dequantize(CPU)?.t()?)
            }
            quantised => quantised.forward(rows),
        }
    }
}

/// The tensors of a model's files, each taken out with the shape that it must have.
struct Weights(HashMap<String, QTensor>);

impl Weights {
    fn read(files: &[PathBuf]) -> std::result::Result<Self, LoadError> {
        let mut weights = HashMap::new();
        for path in files {
            let bytes = fs::read(path).map_err(LoadError::file(path))?;
            let file = BufferedSafetensors::new(bytes).map_err(LoadError::file(path))?;
            for (name, _) in file.tensors() {
                let tensor = file.load(&name, CPU)?;
                let format = if tensor.rank() == 2 { GgmlDType::Q8_0 } else { GgmlDType::F32 };
                weights.insert(name, QTensor::quantize(&tensor, format)?);
            }
        }
        Ok(Self(weights))
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<QTensor> {
        match self.0.remove(&format!("{name}.weight")) {
            Some(tensor) if tensor.shape().dims() == shape => Ok(tensor),
            Some(tensor) => bail!("{name} has the shape {:?}, not {shape:?}", tensor.shape()),
            None => bail!("{name} is missing"),
        }
    }

    fn matrix(&mut self, name: &str, outputs: usize, inputs: usize) -> Result<Matrix> {
        QMatMul::from_qtensor(self.take(name, &[outputs, inputs])?).map(Matrix)
    }

    fn norm(&mut self, name: &str, config: &Config) -> Result<RmsNorm> {
        let scale = self.take(name, &[config.hidden_size])?.dequantize(CPU)?;
        Ok(RmsNorm::new(scale, config.rms_norm_eps))
    }
}

struct Layer {
    attention_norm: RmsNorm,
    query: Matrix,
    key: Matrix,
    value: Matrix,
    output: Matrix,
    feed_forward_norm: RmsNorm,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

impl Layer {
    fn load(index: usize, weights: &mut Weights, config: &Config) -> Result<Self> {
        let name = |part| format!("model.layers.{index}.{part}");
        let (hidden, wide) = (config.hidden_size, config.intermediate_size);
        let queries = config.num_attention_heads * config.head_size();
        let keys = config.key_heads() * config.head_size();
        Ok(Self {
            attention_norm: weights.norm(&name("input_layernorm"), config)?,
            query: weights.matrix(&name("self_attn.q_proj"), queries, hidden)?,
            key: weights.matrix(&name("self_attn.k_proj"), keys, hidden)?,
            value: weights.matrix(&name("self_attn.v_proj"), keys, hidden)?,
            output: weights.matrix(&name("self_attn.o_proj"), hidden, queries)?,
            feed_forward_norm: weights.norm(&name("post_attention_layernorm"), config)?,
            gate: weights.matrix(&name("mlp.gate_proj"), wide, hidden)?,
            up: weights.matrix(&name("mlp.up_proj"), wide, hidden)?,
            down: weights.matrix(&name("mlp.down_proj"), hidden, wide)?,
        })
    }

    fn attend(
        &self,
        x: &Tensor,
        at: &Positions,
        cache: &mut KvCache,
        config: &Config,
    ) -> Result<Tensor> {
        let x = self.attention_norm.forward(x)?;
        let (tokens, size) = (x.dim(0)?, config.head_size());
        let by_head = |matrix: &Matrix| {
            matrix.apply(&x)?.reshape((1, tokens, (), size))?.transpose(1, 2)?.contiguous()
        };
        let rotated = |matrix| rope(&by_head(matrix)?, &at.cos, &at.sin)?.squeeze(0);
        let (keys, values) =
            cache.append(&rotated(&self.key)?, &by_head(&self.value)?.squeeze(0)?)?;

        // Heads that share their keys are stacked, so that the cache is never copied.
        let stacked = |heads: Tensor, width| heads.reshape((config.key_heads(), (), width));
        let queries = (stacked(rotated(&self.query)?, size)? / (size as f64).sqrt())?;
        let seen = keys.dim(1)?;
        let scores = queries.matmul(&keys.t()?)?.reshape(((), tokens, seen))?;
        let attention = softmax_last_dim(&scores.broadcast_add(&at.mask)?)?;
        let mixed = stacked(attention, seen)?.matmul(&values)?.reshape(((), tokens, size))?;
        self.output.apply(&mixed.transpose(0, 1)?.reshape((tokens, ()))?)
    }

    fn feed_forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.feed_forward_norm.forward(x)?;
        self.down.apply(&(self.gate.apply(&x)?.silu()? * self.up.apply(&x)?)?)
    }
}

/// What every layer needs to know about where some tokens stand.
struct Positions {
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens from earlier ones.
    mask: Tensor,
}

impl Positions {
    fn new(start: usize, tokens: usize, config: &Config) -> Result<Self> {
        let (end, pairs) = (start + tokens, config.head_size() / 2);
        let frequency = |pair| config.rope_theta().powf(-(pair as f32) / pairs as f32);
        let angles =
            (start..end).flat_map(|at| (0..pairs).map(move |pair| at as f32 * frequency(pair)));
        let angles = Tensor::from_iter(angles, CPU)?.reshape((tokens, pairs))?;
        let hidden =
            |at| (0..end).map(move |other| if other > at { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_iter((start..end).flat_map(hidden), CPU)?.reshape((tokens, end))?;
        Ok(Self { cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}

pub(crate) struct Llama {
    config: Config,
    embedding: Matrix,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Matrix,
}

/// What a model has read so far.
pub(crate) struct Memory {
    tokens: usize,
    layers: Vec<KvCache>,
}

impl Llama {
    pub(crate) fn load(config: Config, files: &[PathBuf]) -> std::result::Result<Self, LoadError> {
        let mut weights = Weights::read(files)?;
        let (words, hidden) = (config.vocab_size, config.hidden_size);
        let embedding = weights.matrix("model.embed_tokens", words, hidden)?;
        let head = if config.tie_word_embeddings {
            embedding.clone()
        } else {
            weights.matrix("lm_head", words, hidden)?
        };
        let layers = (0..config.num_hidden_layers)
            .map(|index| Layer::load(index, &mut weights, &config))
            .collect::<Result<_>>()?;
        let norm = weights.norm("model.norm", &config)?;
        Ok(Self { config, embedding, layers, norm, head })
    }

    pub(crate) fn context_tokens(&self) -> usize {
        self.config.max_position_embeddings
    }

    pub(crate) fn empty_memory(&self) -> Memory {
        let layers = self.layers.iter().map(|_| KvCache::new(1, CACHE_GROWS_BY_TOKENS)).collect();
        Memory { tokens: 0, layers }
    }

    /// Reads at least one token, and scores every token that could come next.
    pub(crate) fn read(&self, tokens: &[u32], memory: &mut Memory) -> Result<Vec<f32>> {
        let at = Positions::new(memory.tokens, tokens.len(), &self.config)?;
        let mut x = self.embedding.0.embedding(&Tensor::new(tokens, CPU)?)?.to_dtype(DType::F32)?;
        for (layer, cache) in self.layers.iter().zip(&mut memory.layers) {
            x = (layer.attend(&x, &at, cache, &self.config)? + x)?;
            x = (layer.feed_forward(&x)? + x)?;
        }
        memory.tokens += tokens.len();
        let last = self.norm.forward(&x.narrow(0, tokens.len() - 1, 1)?)?;
        self.head.apply(&last)?.squeeze(0)?.to_vec1()
    }
}
