// One model from characters to graphs, on a pretrained encoder: see docs/graphs.md.
(import 'joint.libsonnet') + (import 'joint_pretrained.libsonnet') + {
  of_words:: import 'cascade_biaffine_bert.jsonnet',
  // A joint model from which to initialize the encoder, or null. The default is trained on syntax.
  encoder_archive:: if $.is_chinese_bert then 'builtin-large',
  // Whether to train adapters on a short schedule, which suits a CPU, instead of the whole encoder.
  // The archive's tagger and BiLSTM are then copied too, and there is less dropout.
  adapters:: $.is_chinese_bert,
  pretrained_rate:: if $.adapters then 8e-4 else 7e-5,
  word_embedder+::
    if $.adapters then { last_layers: 6, adapter_rank: 32, frozen_layers: 6, use_dropout: false }
    else { last_layers: 8 },

  model+: {
    parser+: if $.adapters then {
      encoder+: { num_layers: 2, input_dropout: 0.1, layer_dropout: 0.15 },
      dropout: 0.15,
      pair_labeler+: { dropout: 0.2 },
    } else { encoder+: { num_layers: 1 } },
    local copied_parameters =
      if $.adapters then '^(?!parser\\.(scorer|pair_labeler)|.*\\.adapter_)' else '\\.transformer\\.',
    local encoder_initializer = { type: 'from_archive', archive_file: $.encoder_archive, merged: true },
    [if $.encoder_archive != null && $.source_archive == null then 'initializer']: {
      regexes: [[copied_parameters, encoder_initializer]],
    },
  },

  data_loader+: { batch_sampler+: { [if $.adapters then 'max_words']: 600 } },
  trainer+: { [if $.adapters then 'num_epochs']: 3 },
}
