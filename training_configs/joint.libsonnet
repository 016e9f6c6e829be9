// Stacks the parser of the word-level config `of_words` on a segmenter and tagger.
(import 'tagger.jsonnet') {
  of_words:: error 'name a config whose parser reads words',
  reader:: $.of_words.reader,
  both_scripts:: true,
  // The dimension of a character's state, and so of a word's vector.
  state_dim:: 192,
  // A word list for lexicon features, 'builtin' for the built-in models' lexicon, or null.
  lexicon:: 'builtin',
  // The loss weight of each annotation head. One that the training data lacks is left out.
  annotations:: { entities: 1 },
  // Whether the archive also runs without torch, as after `xparse export`.
  export:: false,
  local has_lexicon = $.lexicon != null,

  train_data_path: $.of_words.train_data_path,
  validation_data_path: $.of_words.validation_data_path,
  dataset_reader+: {
    from_text: true,
    token_indexers+: { [if has_lexicon then 'lexicon']: { type: 'lexicon' } },
  },

  model+: {
    type: 'joint',
    encoder: {
      type: 'convolutions',
      input_dim: $.input_dim,
      hidden_dim: $.state_dim,
      dilations: [1, 1, 2, 4],
      dropout: 0.2,
    },
    dropout: 0.2,
    given_tags: 0.15,
    annotations: $.annotations,
    [if has_lexicon then 'lexicon']: { pretrained_file: $.lexicon },
    parser: {
      [key]: $.of_words.model[key]
      for key in std.objectFields($.of_words.model)
      if !std.member(['text_field_embedder', 'initializer'], key)
    } + { encoder+: { input_dim: $.state_dim, num_layers: 3, input_dropout: 0.2 } },
  },

  trainer: $.of_words.trainer { callbacks+: if $.export then ['export'] else [] },
  include_in_archive: if $.export then ['export'] else [],
}
