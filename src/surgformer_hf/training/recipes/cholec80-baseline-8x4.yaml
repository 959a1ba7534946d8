extends: cholec80
temporal_attention: global
cls_aggregation: mean
num_frames: 8
test_num_frames: null
