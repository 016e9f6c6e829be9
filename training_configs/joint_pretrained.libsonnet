// Replaces a joint config's character embeddings and encoder with a Hugging Face encoder.
(import 'pretrained.libsonnet') {
  is_chinese_bert:: $.pretrained == 'google-bert/bert-base-chinese',
  bigram_dim:: 0,
  state_dim:: $.word_dim,
  // bert-base-chinese has no uppercase wordpieces.
  word_indexer+:: { lowercase_tokens: $.is_chinese_bert },

  model+: {
    encoder: { type: 'pass_through', input_dim: $.input_dim },
    dropout: 0.1,
    label_smoothing: 0.05,
    given_tags: 0,
  },
}
