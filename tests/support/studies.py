"""A project of made-up durations. A result tells its recording's length, so the recordings need be no videos."""

import csv

from surgformer_hf import Project, Timeline
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction, StoredRecording
from tests.support.operations import PHASES, write_labels
from tests.support.timelines import from_runs


class Archive:
    """The model takes about a third of each Repair for Access."""

    def __init__(self, folder, phases=PHASES):
        self.project, self.phases, self.true, self.predicted = Project.create(folder, phases=phases), phases, {}, {}

    def add(self, random, names, repair=60):
        for name in names:
            true = self.true[name] = [int(random.gamma(4, mean / 4)) + 3 for mean in (40, repair, 20)]
            error = int(true[1] * random.uniform(0.2, 0.45))
            self.predicted[name] = [true[0] + error, true[1] - error, true[2]]
            (self.project.videos / f"{name}.mp4").write_text(name)
            self.predict(name)

    def predict(self, name, model="a1", seen=False, **further):
        timeline = Timeline(from_runs(list(enumerate(self.predicted[name]))), tuple(self.phases))
        source = StoredRecording.of([self.project.videos / f"{name}.mp4"])
        made_by = StoredModel("model", model, has_seen_recording=seen)
        StoredPrediction.of(timeline, made_by, source=source, **further).write(
            self.project.predicted_dir / f"{name}.json"
        )

    def label(self, *names):
        for name in names:
            write_labels(self.project.folder, name, self.true[name], self.phases)

    def set_columns(self, **columns):
        """Each is its values by the names of the cases."""
        with self.project.table_file.open("w", newline="", encoding="utf-8") as file:
            rows = ([name, *(values.get(name, "") for values in columns.values())] for name in self.true)
            csv.writer(file).writerows([["case", *columns], *rows])
