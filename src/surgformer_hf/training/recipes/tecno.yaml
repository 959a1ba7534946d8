# TeCNO's temporal model (Czempiel et al., 2020): two causal stages, at a frame a second, with no HMM in online answers.
# Its features come from a frozen encoder, where the paper fine-tunes a ResNet-50 first. Give --phases or --dataset.
extends: few-videos
head: tcn
tcn_stages: 2
tcn_layers: 9
tcn_width: 45
frame_interval: 1
centring: 0
online_hmm: false
