extends: autolaparo
temporal_attention: hierarchical
cls_aggregation: target
num_frames: 16
test_num_frames: null
