# The paper's AutoLaparo model: HTA + MA. The best epoch on the validation videos is kept.
extends: cholec80
dataset: autolaparo
cls_aggregation: mean
test_num_frames: null
