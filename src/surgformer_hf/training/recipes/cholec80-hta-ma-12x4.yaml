extends: cholec80
temporal_attention: hierarchical
cls_aggregation: mean
num_frames: 12
test_num_frames: null
