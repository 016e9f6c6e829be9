// The tree paper's parser from scratch, with the schedule of its transfer.
local transfer = import '../../training_configs/stack_pointer_transfer.jsonnet';

(import '../../training_configs/stack_pointer.jsonnet') { trainer: transfer.trainer }
