// Replaces a config's word embeddings with a Hugging Face encoder.
{
  // The encoder's name or directory, its `hidden_size`, and its learning rate.
  pretrained:: 'google-bert/bert-base-chinese',
  word_dim:: 768,
  pretrained_rate:: 8e-5,
  tags:: null,
  character_dim:: 0,
  vector_dropout:: { tokens: 0, pos: 0.1 },

  word_indexer:: { type: 'wordpieces' },
  word_embedder:: {
    type: 'pretrained_encoder',
    // With a `source_archive`, the encoder is loaded from that archive.
    [if $.source_archive == null then 'pretrained_file']: $.pretrained,
  },
  vocabulary+: { min_count: {} },

  model+: {
    encoder+: { hidden_dim: 300, num_layers: 1, input_dropout: 0.2, hidden_dropout: 0 },
    dropout: 0.2,
  },

  data_loader+: { batch_sampler+: { max_words: 800, noise: 0.05 } },
  trainer+: {
    optimizer+: {
      lr: 2e-3,
      betas: [0.9, 0.98],
      weight_decay: 0.01,
      parameter_groups: [[['\\.transformer\\.'], { lr: $.pretrained_rate }]],
    },
    moving_average: null,
    learning_rate_scheduler+: { warmup_steps: 60 },
    num_epochs: 8,
  },
}
