from pathlib import Path

from mlcl_plugins.dialog.calibrator.pretrained.calibrator import (
    PretrainedCalibrator,
    load_pretrained,
)
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader
from mlcl_plugins.dialog.calibrator.pretrained.heads import Heads
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.text.pretrained import Pretrained


def test_the_encoders_revision_outlasts_a_change_on_the_hub(adapted, tmp_path, monkeypatch):
    import huggingface_hub

    def publish(revision):
        config = Path(revision, "config.json")
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: config)

    publish("first")
    name, revision = Pretrained.find("someone/model")
    PretrainedCalibrator(FeatureReader([name], revisions=[revision]), Heads()).save(
        tmp_path / "c.pt"
    )
    publish("second")

    asked, loading = set(), Pretrained._loading

    def load_tiny_model(base, library):
        asked.add(base)
        return loading(Pretrained(str(adapted.base)), library)

    monkeypatch.setattr(Pretrained, "_loading", load_tiny_model)
    load_pretrained(tmp_path / "c.pt").read([Exchange("tea?", "yes")])
    assert asked == {Pretrained("someone/model", "first")}
