// One more epoch for `builtin-large`, on the files in runs/data. ROUND is 1, and then 2.
local round = std.parseInt(std.extVar('ROUND'));
local rate_factor = [1, 0.4][round - 1];

(import '../../training_configs/text_to_trees_bert.jsonnet') {
  source_archive:: if round == 1 then 'builtin-large' else 'runs/large1/model.tar.gz',
  keep_scorer:: true,
  lexicon:: 'runs/data/lexicon.txt',
  pretrained_rate:: 6e-4 * rate_factor,
  annotations+:: { entities: 2 },
  train_data_path: 'runs/data/train.conllu',
  validation_data_path: 'runs/data/dev.conllu',
  [if round == 2 then 'random_seed']: 2,
  [if round == 2 then 'pytorch_seed']: 2,
  data_loader+: { batch_sampler+: { max_words: 600 } },
  trainer+: {
    optimizer+: {
      lr: 1.2e-3 * rate_factor,
      parameter_groups+: [[['annotation_heads'], { lr: 3e-3 * rate_factor }]],
    },
    learning_rate_scheduler+: { warmup_steps: 15 },
    num_epochs: 1,
  },
}
