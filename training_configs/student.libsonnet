// The overrides of `xparse distill` for a joint config, to train on a large pseudo-labeled corpus.
{
  // The number of characters in the training files.
  characters:: error 'count the characters',
  // The number of data loader processes, which keep a GPU supplied with batches. On a CPU, 0.
  // It does not change the batch size or the number of updates.
  workers:: 0,
  export:: false,  // the last stage exports the student

  // With so much data, dropout mostly slows learning.
  vector_dropout+:: { tokens: 0.02, bigrams: 0.15 },
  vocabulary+: { max_vocab_size: { bigrams: 120000 } },
  model+: {
    encoder+: { dropout: 0.03 },
    dropout: 0.03,
    label_smoothing: 0.02,
    parser+: {
      encoder+: { input_dropout: 0.03, layer_dropout: 0.07, hidden_dropout: 0 },
      dropout: 0.07,
      scorer+: { dropout: 0.03 },
    },
  },

  // The files are shuffled already, and are read in chunks.
  data_loader+: {
    num_workers: $.workers,
    max_instances_in_memory: 10000,
    batches_per_epoch: std.ceil($.characters / self.batch_sampler.max_words),
  },
}
