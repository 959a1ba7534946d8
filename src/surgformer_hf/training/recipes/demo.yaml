# The tiny model of `surgformer demo`, from random weights, on its drawn videos.
train_videos: 1-8
test_videos: 9-12
image_size: 32
patch_size: 16
hidden_size: 64
num_hidden_layers: 2
num_attention_heads: 4
num_frames: 8
frame_interval: 2
crop_margin: false
drop_path_rate: 0
classifier_dropout: 0
per_device_train_batch_size: 32
per_device_eval_batch_size: 64
num_train_epochs: 25
warmup_epochs: 2
learning_rate: 1e-3
layer_decay: 1
max_grad_norm: 1
# The tools differ in colour, which RandAugment would scramble.
randaugment_ops: 0
erase_probability: 0
mixup_alpha: 0
cutmix_alpha: 0
save_strategy: no
logging_strategy: no
report_to: none
