// The base of every config. Fields with `::` are settings: they are hidden from the evaluated JSON,
// and a config that imports another can override them.
{
  reader:: error 'name a dataset reader',
  // The POS column that the model reads: 'upos', 'xpos' or null.
  tags:: 'upos',
  // A GloVe, word2vec or fastText text file of any dimension, or null.
  word_vectors:: null,
  // The number of that file's first words to add to the training data's vocabulary.
  extra_words:: 100000,
  // Whether to normalize traditional characters to simplified ones, and unify width variants.
  both_scripts:: false,
  // A trained archive or built-in model of the same dimensions to initialize from, or null.
  source_archive:: null,
  keep_scorer:: false,

  local reads_tags = $.tags != null,
  local reads_characters = $.character_dim > 0,
  local has_vectors = $.word_vectors != null,
  local has_source = $.source_archive != null,

  input_dim:: $.word_dim + $.character_dim + if reads_tags then $.tag_dim else 0,

  word_indexer:: { type: 'words' },
  word_embedder:: {
    type: 'word_embedding',
    embedding_dim: $.word_dim,
    [if has_vectors then 'pretrained_file']: $.word_vectors,
    [if has_vectors then 'extra_words']: $.extra_words,
  },

  dataset_reader: {
    type: $.reader,
    [if $.both_scripts then 'both_scripts']: true,
    token_indexers: {
      tokens: $.word_indexer,
      [if reads_characters then 'characters']: { type: 'spelling' },
      [if reads_tags then 'pos']: {
        type: 'single_id',
        namespace: 'pos',
        feature_name: { upos: 'pos_', xpos: 'tag_' }[$.tags],
      },
    },
  },
  validation_dataset_reader: $.dataset_reader { distribute: false },

  datasets_for_vocab_creation: ['train'],
  vocabulary: {
    local is_builtin = std.member(['builtin', 'builtin-large'], $.source_archive),
    [if has_source then 'type']: if is_builtin then 'extend_builtin' else 'extend',
    [if has_source then 'directory']: $.source_archive,
    // Items that occur once train the embeddings of the unknown word and the unknown character.
    min_count: { tokens: 2, [if reads_characters then 'token_characters']: 2 },
  },

  model: {
    text_field_embedder: {
      type: 'vector_dropout',
      token_embedders: {
        tokens: $.word_embedder,
        [if reads_characters then 'characters']: $.character_embedder,
        [if reads_tags then 'pos']: {
          type: 'embedding',
          embedding_dim: $.tag_dim,
          vocab_namespace: 'pos',
        },
      },
      local embedders = std.objectFields(self.token_embedders),
      dropout: { [name]: $.vector_dropout[name] for name in embedders },
    },
    local source_initializer = {
      type: 'from_archive',
      archive_file: $.source_archive,
      keep_scorer: $.keep_scorer,
    },
    initializer: {
      regexes:
        if has_source then [['.*', source_initializer]]
        // Tags are the most informative input early in training, so their embeddings are
        // initialized with a larger standard deviation than AllenNLP's default.
        else if reads_tags then [['token_embedder_pos', { type: 'normal', std: 0.5 }]]
        else [],
    },
  },

  // With 'default', the whole log is printed too.
  type: 'concise',
  validation_data_loader: { batch_sampler: { type: 'word_budget', max_words: 2500, noise: 0 } },
  trainer: {
    callbacks: ['tune_process', 'epoch_scores'],
    enable_default_callbacks: false,
    checkpointer: { type: 'per_node', keep_most_recent_by_count: 1 },
  },
}
