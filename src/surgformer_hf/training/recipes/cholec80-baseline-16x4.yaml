extends: cholec80
temporal_attention: global
cls_aggregation: mean
num_frames: 16
test_num_frames: null
