// allennlp-models' parsers at Dozat and Manning's sizes, on words and POS tags.
{
  model: {
    text_field_embedder: { token_embedders: { tokens: { embedding_dim: 100 } } },
    pos_tag_embedding: { embedding_dim: 100, vocab_namespace: 'pos' },
    encoder: {
      type: 'stacked_bidirectional_lstm',
      input_size: 200,
      hidden_size: 400,
      num_layers: 3,
      recurrent_dropout_probability: 0.3,
      use_highway: true,
    },
    arc_representation_dim: 500,
    tag_representation_dim: 100,
    dropout: 0.3,
    input_dropout: 0.3,
  },
  vocabulary: { min_count: { tokens: 2 } },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 128 } },
  trainer: {
    optimizer: { type: 'adam', betas: [0.9, 0.9] },
    grad_norm: 5,
    num_epochs: 100,
    patience: 20,
  },
}
