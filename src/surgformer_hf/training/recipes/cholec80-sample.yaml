# A small model that a CPU trains in about an hour, on four Cholec80 operations with a frame every 4 s.
# These settings were fixed before the run; nothing was chosen on video 41.
dataset: cholec80
train_videos: 1, 2, 4, 5
test_videos: 41
model_name_or_path: facebook/dinov2-small
image_size: 112
num_frames: 8
frame_interval: 4
cls_aggregation: mean
freeze_layers: 4
num_train_epochs: 3
warmup_epochs: 0.3
learning_rate: 5e-5
max_grad_norm: 1
classifier_dropout: 0.2
# The paper's augmentation is made for 50 epochs; three get a lighter one.
randaugment_ops: 2
randaugment_magnitude: 5
mixup_alpha: 0
cutmix_alpha: 0
bf16: true
logging_steps: 20
