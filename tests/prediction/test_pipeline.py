import json

import numpy as np
import pytest
from PIL import Image
from transformers import VideoMAEConfig, VideoMAEForVideoClassification, VideoMAEVideoProcessor, pipeline
from transformers.pipelines.video_classification import VideoClassificationPipeline

from surgformer_hf import InputError, SurgformerVideoProcessor, label_recording, phase_at, read_frames
from tests.support.tiny import noise_frames


@pytest.fixture(scope="module", params=["checkpoint", "memory_checkpoint"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def classify(folder):
    return pipeline("video-classification", model=folder, top_k=99)


@pytest.fixture(scope="module")
def row_at(folder, video):
    timeline = label_recording(video, folder, backend="torch")
    return lambda second: pytest.approx(
        dict(zip(timeline.phase_names, timeline.probabilities[second], strict=True)), abs=1e-5
    )


def scores(answer):
    return {entry["label"]: entry["score"] for entry in answer}


def test_it_classifies_at_a_time(classify, video, row_at):
    assert scores(classify(video)) == row_at(40)
    assert scores(classify(video, at_seconds=12.7)) == row_at(12)
    frames = np.stack(list(read_frames(video)))
    assert scores(classify(frames, video_metadata={"fps": 1}, at_seconds=21)) == row_at(21)
    with pytest.raises(InputError, match="last whole second is 40"):
        classify(video, at_seconds=41)


@pytest.mark.parametrize("collect", [list, lambda videos: (video for video in videos)])
def test_many_videos_are_answered_in_order_and_in_batches(classify, video, row_at, collect):
    videos = [video, str(video), {"video": video, "at_seconds": 3}, {"video": video, "at_seconds": 30}, video]
    batches = []
    with classify.model.register_forward_hook(lambda _, inputs, output: batches.append(len(output.logits))):
        answers = [scores(answer) for answer in classify(collect(videos), batch_size=2)]
    assert answers == [row_at(second) for second in (40, 40, 3, 30, 40)]
    assert batches[0] == max(batches) == 2


def test_a_saved_pipeline_keeps_its_processor_and_needs_no_remote_code(classify, video, row_at, tmp_path):
    classify.save_pretrained(tmp_path)
    assert "custom_pipelines" not in json.loads((tmp_path / "config.json").read_text())
    assert scores(pipeline("video-classification", model=tmp_path)(video, top_k=99)) == row_at(40)


def test_the_spacing_of_frames_is_heeded_in_seconds_and_refused_in_frames(checkpoint, video):
    classify = pipeline("video-classification", model=checkpoint, top_k=99)
    wider = SurgformerVideoProcessor.from_pretrained(checkpoint, frame_interval=5)
    expected = label_recording(video, checkpoint, processor=wider, backend="torch").probabilities[-1]
    assert sorted(scores(classify(video, frame_interval=5)).values()) == pytest.approx(sorted(expected), abs=1e-5)
    with pytest.raises(InputError, match=r"frame_sampling_rate .* frame_interval"):
        classify(video, frame_sampling_rate=4)


def test_a_memory_model_refuses_what_it_cannot_heed(memory_checkpoint, video):
    classify = pipeline("video-classification", model=memory_checkpoint)
    with pytest.raises(InputError, match="num_frames is fixed"):
        classify(video, num_frames=8)
    with pytest.raises(InputError, match="different shapes"):
        classify.video_processor([noise_frames(3), noise_frames(4)])


@pytest.mark.parametrize("later", [{}, {"smooth": True}, {"delay": 4}])
def test_timestamps_are_the_segments_of_label_recording(classify, folder, video, later):
    timeline, found = label_recording(video, folder, **later), classify(video, return_timestamps=True, **later)
    assert [(*segment["timestamp"], segment["label"]) for segment in found] == timeline.segments
    assert later or len(found) > 1
    table = timeline.to_dataframe()
    for segment in found:
        start, end = segment["timestamp"]
        assert segment["score"] == pytest.approx(table[table["time"].between(start, end - 1)][segment["label"]].mean())
    assert classify([video, str(video)], return_timestamps=True, **later) == [found, found]


def test_timestamps_come_from_the_pipelines_own_model(checkpoint, video):
    classify = pipeline("video-classification", model=checkpoint, return_timestamps=True)
    assert len(classify(video)) > 1
    classify.model.classifier.bias.data[3] = 1000
    assert classify(video) == [{"label": "GallbladderDissection", "score": 1.0, "timestamp": (0.0, 41.0)}]


def test_what_suits_only_one_time_or_only_a_whole_video_is_refused(classify, video):
    with pytest.raises(InputError, match="takes no at_seconds"):
        classify(video, return_timestamps=True, at_seconds=3)
    with pytest.raises(InputError, match="needs the path of a video file"):
        classify(noise_frames(8), return_timestamps=True)
    with pytest.raises(InputError, match="smooth is for a whole video"):
        classify(video, smooth=True)


def test_several_times_at_once_and_a_folder_get_clear_errors(classify, folder, video, tmp_path):
    for call in (lambda: classify(video, at_seconds=[10, 20]), lambda: phase_at(video, [10, 20], folder)):
        with pytest.raises(InputError, match=r"must be one number of seconds, not \[10, 20\]"):
            call()
    Image.fromarray(noise_frames(1)[0]).save(tmp_path / "0.png")
    for call in (lambda: classify(tmp_path), lambda: label_recording(tmp_path, folder)):
        with pytest.raises(InputError, match="is a folder, and a video file is needed"):
            call()


def test_other_models_get_the_stock_pipeline():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = VideoMAEForVideoClassification(VideoMAEConfig(image_size=16, **sizes))
    found = pipeline("video-classification", model=model, video_processor=VideoMAEVideoProcessor())
    assert type(found) is VideoClassificationPipeline
