// The word segmenter and POS tagger for raw text: see docs/text.md.
(import 'common.libsonnet') {
  reader:: 'tagged_characters',
  // The POS column that it predicts: 'upos' or 'xpos'.
  column:: 'upos',
  // Its tokens are characters.
  word_dim:: 96,
  bigram_dim:: 48,
  category_dim:: 16,
  character_dim:: 0,
  tags:: null,
  vector_dropout:: { tokens: 0.1, bigrams: 0.5, categories: 0 },

  local context_dims = if $.bigram_dim == 0 then {} else {
    bigrams: $.bigram_dim,
    categories: $.category_dim,
  },
  input_dim:: $.word_dim + if $.bigram_dim == 0 then 0 else $.bigram_dim + $.category_dim,

  train_data_path: (import 'stack_pointer.jsonnet').train_data_path,
  validation_data_path: (import 'stack_pointer.jsonnet').validation_data_path,
  dataset_reader+: {
    column: $.column,
    token_indexers+: {
      [name]: { type: 'context', column: name }
      for name in std.objectFields(context_dims)
    },
  },
  vocabulary+: { min_count+: { bigrams: 2 } },

  model+: {
    type: 'character_tagger',
    text_field_embedder+: {
      token_embedders+: {
        [name]: { type: 'embedding', embedding_dim: context_dims[name], vocab_namespace: name }
        for name in std.objectFields(context_dims)
      },
    },
    encoder: {
      type: 'deep_bilstm',
      input_dim: $.input_dim,
      hidden_dim: 160,
      num_layers: 2,
      input_dropout: 0.3,
      layer_dropout: 0.3,
      hidden_dropout: 0.25,
    },
    dropout: 0.3,
    label_smoothing: 0.1,
  },

  data_loader: { batch_sampler: { type: 'word_budget', max_words: 2000 } },
  trainer+: {
    optimizer: { type: 'fused_adamw', lr: 6e-3, betas: [0.9, 0.95], weight_decay: 0.1 },
    moving_average: { type: 'weight_average', decay: 0.995 },
    learning_rate_scheduler: { type: 'linear_decay', warmup_steps: 30 },
    grad_norm: 5,
    validation_metric: '+tags',
    num_epochs: 20,
  },
}
