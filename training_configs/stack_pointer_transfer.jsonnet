// The tree paper's transfer: fine-tunes a stack_pointer.jsonnet model with a reinitialized scorer.
// Set the variable SOURCE_ARCHIVE to the model's path, and pass the target domain's files with -o.
(import 'stack_pointer.jsonnet') {
  source_archive:: std.extVar('SOURCE_ARCHIVE'),
  // A target domain has few batches per epoch.
  trainer+: { num_epochs: 100, patience: 10 },
}
